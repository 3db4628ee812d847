# A Flex query of Interactive Brokers: the section Trades, with executions, as CSV. A sell's quantity is negative.
#   monitor check trades.csv --config examples/interactive_brokers_flex.yaml
time_zone: America/New_York  # of the report's times
input:
  fills:
    columns:
      time: DateTime
      agent: ClientAccountID
      instrument: Symbol
      side: Buy/Sell
      price: TradePrice
      order_id: IBOrderID
