# Both studies as published. docs/training.md lists the departures that remain.
#
#   monitor train orders.parquet --books books.parquet --model paper --config paper.yaml
#   monitor evaluate orders.parquet --model paper --config paper.yaml --all-days
#
# Set time_zone to the market's, so that a day is a trading day.

# Ruan, Bacry and Muzy, arXiv 2306.05987.
windows:
  length: 50
  end_with_day: true
training:
  encoder: lstm
  inputs: basic+m+qs
  horizon: 2h
  epochs: 500
  early_stopping: false
  min_daily_orders: 200
  min_days: 46  # "more than 45": lower it for a shorter history
clusters:
  count: 7
  equal_sample: true
  windows_per_agent: 3000
  tsne_windows: 50000

# Bakhtiari, "Dimension Reduction for Limit Order Book Data and Applying SOM Clustering".
books:
  recipe: published
  buckets: 25
  columns: 7
  rows: 8
