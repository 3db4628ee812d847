"""Tables with any columns, which the user's mapping names: CSV, JSON, Parquet, Avro and data frames."""
