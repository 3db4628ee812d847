# Books of Coinbase saved wide: Timestamp, Bid_1_Price, Bid_1_Size, ... Ask_50_Size.
#   monitor check --books book_wide.csv --config examples/coinbase.yaml
input:
  books:
    instrument: BTC-USD
    columns:
      time: Timestamp
      bid_prices: Bid_{level}_Price
      bid_sizes: Bid_{level}_Size
      ask_prices: Ask_{level}_Price
      ask_sizes: Ask_{level}_Size
    # every: 1m  # one book a minute
