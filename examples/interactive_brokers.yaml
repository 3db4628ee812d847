# An activity statement of Interactive Brokers, as CSV. It has many tables, and the quantity's sign is the side.
#   monitor check statement.csv --config examples/interactive_brokers.yaml
time_zone: America/New_York  # of the statement's times
input:
  fills:
    columns:
      time: Date/Time
      agent: Account  # A statement of one account has no such column: write `agent: "{file}"` beside `columns`.
      instrument: Symbol
      price: T. Price
    keep: {DataDiscriminator: [Order]}  # no subtotals or closed lots
    derive:
      side: CASE WHEN Quantity < 0 THEN 'sell' ELSE 'buy' END
      quantity: ABS(Quantity)
