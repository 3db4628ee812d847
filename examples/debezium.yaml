# Debezium's changes to a table of fills, as JSON. With the converter's schemas on, write payload.after and payload.op.
#   monitor check --topic shop.public.fills --config examples/debezium.yaml
input:
  fills:
    rows: after
    keep: {op: [c, r]}  # Inserts and the snapshot. An update or a delete is no new fill.
    columns: {agent: account, instrument: symbol, trade_id: id}
    base64_decimals: {quantity: 4, price: 8}  # each column's scale, as in NUMERIC(18, 4)
    # A TIMESTAMP without a zone comes as the microseconds of the database's own clock, as if that were UTC.
    derive:
      time: CAST(CAST(executed_at AS BIGINT) AS TIMESTAMP)
    time_zone: America/New_York
