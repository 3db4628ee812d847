# Every setting, at its default. `monitor` reads ./config.yaml if there is one, or the file named by --config;
# a file needs only the settings that it changes. A flag beats an environment variable, which beats the file.
# In the environment, `windows.stride` is MONITOR_WINDOWS__STRIDE. Durations have a unit: ms, s, m, h or d.

# The model folder, where `--model` is not given.
model: model
# The market's time zone, which defines days, routines and plots. Left at UTC, it follows the model. To have UTC
# in spite of the model, write Etc/UTC.
time_zone: UTC

# How files and messages are read.
input:
  # table (Parquet, CSV, JSON), hyperliquid, fix, avro, protobuf, tardis or lobster. Any reads a plain table.
  format: table
  # The encoding of text files and of FIX messages.
  encoding: utf-8

  # How a table's columns become fills.
  fills:
    # This input's format, where it differs from `input.format`.
    format: null
    # Ours: theirs. A name, a position from 0, a path (`trade.size`), a list to join, or `Bid_{level}_Price`.
    columns: {}
    # The instrument of rows that name none.
    instrument: null
    # Where a JSON message keeps its row or its list of rows, such as `data`.
    rows: null
    # Read only rows in which each of these columns has one of the values listed.
    keep: {}
    # Skip rows in which any of these columns has one of the values listed.
    drop: {}
    # Whether a CSV file has a header. Without one, give columns by position.
    header: true
    # The CSV separator, if it is not a comma, semicolon, tab or bar.
    separator: null
    # Lines that start with one of these, such as a trailer, are not rows.
    comments: []
    # The decimal mark. A CSV file's own numbers settle it, unless all are like 1,234.
    decimal: null
    # Their columns that hold Kafka Connect's decimals, as Debezium writes them in JSON, each with its scale.
    base64_decimals: {}
    # Those of our columns, such as `agent`, whose leading zeros are only padding.
    strip_zeros: []
    # The unit of numeric times. Epoch times show it by their size; a count since midnight in `clock` does not.
    time_unit: null
    # A strftime pattern, such as `%d/%m/%Y %H:%M:%S%.f`, for times that are neither ISO 8601 nor epoch.
    time_format: null
    # How to read 01/02/2025. A CSV file's own dates settle it if one has a day over 12.
    date_order: null
    # The zone of times that name none, if it is not the market's `time_zone`.
    time_zone: null
    # Ours: an SQL expression over their columns, such as `price: px / 1e9`. It takes the place of that column.
    derive: {}
    # The agent of rows that name none. `{file}` stands for the file's name without its endings.
    agent: null
    # Values of `side` that mean buy, besides the usual words in docs/formats.md.
    buy: []
    # Values of `side` that mean sell, likewise.
    sell: []
    # Values of `aggressor` that mean yes, besides true, yes, y, 1 and taker.
    aggressive: []
    # Values of `aggressor` that mean no, besides false, no, n, 0 and maker.
    passive: []

  # How a table's columns become quotes.
  quotes:
    # This input's format, where it differs from `input.format`.
    format: null
    # Ours: theirs. A name, a position from 0, a path (`trade.size`), a list to join, or `Bid_{level}_Price`.
    columns: {}
    # The instrument of rows that name none.
    instrument: null
    # Where a JSON message keeps its row or its list of rows, such as `data`.
    rows: null
    # Read only rows in which each of these columns has one of the values listed.
    keep: {}
    # Skip rows in which any of these columns has one of the values listed.
    drop: {}
    # Whether a CSV file has a header. Without one, give columns by position.
    header: true
    # The CSV separator, if it is not a comma, semicolon, tab or bar.
    separator: null
    # Lines that start with one of these, such as a trailer, are not rows.
    comments: []
    # The decimal mark. A CSV file's own numbers settle it, unless all are like 1,234.
    decimal: null
    # Their columns that hold Kafka Connect's decimals, as Debezium writes them in JSON, each with its scale.
    base64_decimals: {}
    # Those of our columns, such as `agent`, whose leading zeros are only padding.
    strip_zeros: []
    # The unit of numeric times. Epoch times show it by their size; a count since midnight in `clock` does not.
    time_unit: null
    # A strftime pattern, such as `%d/%m/%Y %H:%M:%S%.f`, for times that are neither ISO 8601 nor epoch.
    time_format: null
    # How to read 01/02/2025. A CSV file's own dates settle it if one has a day over 12.
    date_order: null
    # The zone of times that name none, if it is not the market's `time_zone`.
    time_zone: null
    # Ours: an SQL expression over their columns, such as `price: px / 1e9`. It takes the place of that column.
    derive: {}
    # Whether a blank bid or ask is the instrument's previous one. By default, only in MetaTrader's `<BID>`.
    blank_is_unchanged: null

  # How a table's columns become books.
  books:
    # This input's format, where it differs from `input.format`.
    format: null
    # Ours: theirs. A name, a position from 0, a path (`trade.size`), a list to join, or `Bid_{level}_Price`.
    columns: {}
    # The instrument of rows that name none.
    instrument: null
    # Where a JSON message keeps its row or its list of rows, such as `data`.
    rows: null
    # Read only rows in which each of these columns has one of the values listed.
    keep: {}
    # Skip rows in which any of these columns has one of the values listed.
    drop: {}
    # Whether a CSV file has a header. Without one, give columns by position.
    header: true
    # The CSV separator, if it is not a comma, semicolon, tab or bar.
    separator: null
    # Lines that start with one of these, such as a trailer, are not rows.
    comments: []
    # The decimal mark. A CSV file's own numbers settle it, unless all are like 1,234.
    decimal: null
    # Their columns that hold Kafka Connect's decimals, as Debezium writes them in JSON, each with its scale.
    base64_decimals: {}
    # Those of our columns, such as `agent`, whose leading zeros are only padding.
    strip_zeros: []
    # The unit of numeric times. Epoch times show it by their size; a count since midnight in `clock` does not.
    time_unit: null
    # A strftime pattern, such as `%d/%m/%Y %H:%M:%S%.f`, for times that are neither ISO 8601 nor epoch.
    time_format: null
    # How to read 01/02/2025. A CSV file's own dates settle it if one has a day over 12.
    date_order: null
    # The zone of times that name none, if it is not the market's `time_zone`.
    time_zone: null
    # Whether each size includes those of the better levels.
    cumulative: false
    # Keep only an instrument's first book in each such interval, such as 1m. It applies to every format.
    every: null

  # How a FIX drop copy is read.
  fix:
    # `account` (tag 1), `party:ROLE` (448 where 452 is ROLE), `counterparty` (56), or any tag's number.
    agent: account
    # The tag that names the instrument. By default 55, or 107 or 48 where 55 is only a derivative's product.
    instrument: null
    # A venue's own tag for the aggressor, such as `{tag: 9882, aggressive: [R], passive: [A]}`.
    liquidity: null
    # Which reports of a spread count. `auto` takes CME's summaries, and the legs of other venues.
    multileg: auto
    # What a fill is when no tag says whether it was the aggressor.
    unmarked: reject

  # The Schema Registry of Avro, Protobuf and JSON Schema topics.
  registry:
    # Its address, such as https://registry.example.com:8081.
    url: null
    # `user:password` for basic authentication. Prefer MONITOR_INPUT__REGISTRY__USER_INFO to a file.
    user_info: null
    # The certificate of a private authority that signed the registry's.
    ca_file: null
    # Other settings of confluent-kafka's SchemaRegistryClient, such as `bearer.auth.token`.
    options: {}

# How an agent's orders are cut into windows. One left at its default follows the model's training.
windows:
  # Orders in a window. A model serves only the length that it was trained on.
  length: 50
  # Orders from the start of one window to the next. Without it, windows do not overlap.
  stride: null
  # Keep an agent's windows apart for each instrument.
  per_instrument: false
  # Drop an unfinished window when the market's day ends.
  end_with_day: false
  # An agent that places no order for longer than this starts afresh.
  idle_limit: 400d
  # How long an agent's `trade_id`s are remembered, on its own clock, up to 100,000 of them.
  duplicate_period: 15m
  # How many of an agent's latest are remembered however old. A fill older than all of them is set aside.
  duplicate_memory: 256

# How the encoder is trained.
training:
  # `pooled` is the more accurate and the faster; `lstm` is the paper's network.
  encoder: pooled
  # The paper's input sets: `+m` adds the modification flag and `+qs` the queue sizes, where the data has them.
  inputs: basic+m+qs
  # How close in time the windows of a triplet start. Without it: 2h, or longer if that holds too few windows.
  horizon: null
  # Where to train. `auto` takes a GPU if there is one. Any model serves on a CPU.
  device: auto
  # The same seed, data and machine give the same model.
  seed: 0
  # The most batches to train on. Without it, the number follows the amount of data. 300 makes a quick trial.
  steps: null
  # In place of `steps`: an epoch is one triplet for each training window that overlaps no other.
  epochs: null
  # Stop once the validation days no longer improve, and keep the weights that did best on them.
  early_stopping: true
  # An agent is learned from only if it has this many orders on each of `min_days` days. The paper has 200.
  min_daily_orders: 1
  # See `min_daily_orders`. The paper has 46. Every agent is monitored, whether learned from or not.
  min_days: 1
  # The most training windows held, at 5 KB for 50 orders; fewer if longer. Busy agents are thinned first.
  max_windows: 80000

# How behaviour clusters are found, named and drawn.
clusters:
  # How many clusters k-means finds. Without it, the elbow of the curve decides.
  count: null
  # The largest count on the elbow's curve.
  elbow_limit: 16
  # The most windows that one agent gives to k-means, so that the busiest agents do not decide alone.
  windows_per_agent: 3000
  # Take exactly `windows_per_agent` overlapping windows from each selected agent, as the paper does.
  equal_sample: false
  # Your own names by cluster number, such as {0: market makers}. They need no new training.
  names: {}
  # The most windows that t-SNE places; 0 skips it. Its time grows a little faster than this number.
  tsne_windows: 2000

# The order book map, and the join of quotes and books to orders.
books:
  # A quote or book that is older than this is not joined to an order.
  max_age: 5m
  # Price buckets a side, each holding an equal share of the training volume.
  buckets: 25
  # The hexagonal map's width, in neurons.
  columns: 7
  # The hexagonal map's height, in neurons.
  rows: 8
  # How a map is trained. `published` is the article's way, whose maps are far less orderly.
  recipe: default
  # An instrument with fewer usable books in training gets no map.
  min_books: 200
  # Only so many instruments get a map: those with the most books.
  max_maps: 100

# When an agent's change is announced.
alerts:
  # Alerts of any kind per 1,000 windows that you are ready to read. Changing it needs no new training.
  budget: 5.0
  # Agents whose alerts are recorded but not announced, each with the last day: `{"386": 2027-03-31}`.
  muted: {}

# Facts about an agent that need no history of orders, and do not count in `alerts.budget`.
notices:

  # A regular agent has stopped while the market trades.
  silence:
    # False gives no notices of this kind.
    enabled: true
    # How many times its longest pause the silence must last.
    factor: 3.0
    # And at least so many of the market's trading hours.
    hours: 6

  # A new account resembles one that has stopped, or one whose case was escalated.
  successor:
    # False gives no notices of this kind.
    enabled: true
    # The share of these notices that may be down to chance. A lower one asks for stronger links.
    false_share: 0.2

  # An agent was liquidated, by the fills' column `liquidation`.
  liquidation:
    # False gives no notices of this kind.
    enabled: true
    # An agent's forced fills that are no further apart than this are one event.
    gap: 1h

  # A day's realised loss is large, by the fills' column `realized_pnl`.
  loss:
    # False gives no notices of this kind.
    enabled: true
    # How many times the agent's usual losing day it must be.
    factor: 10.0
    # A loss that gives a notice whatever is usual, in the currency of `realized_pnl`.
    amount: null

  # An agent's order-to-trade ratio in one instrument and day has passed a limit. It needs order events.
  order_to_trade:
    # False gives no notices of this kind.
    enabled: true
    # By number: orders over fills, minus 1.
    limit: null
    # The same by volume.
    volume_limit: null
    # No ratio is judged before so many orders, as a day begins with orders and no fills.
    fewest_orders: 1000

# Where cases and their log are kept.
cases:
  # An SQLAlchemy address, such as postgresql://monitor@db/monitor. Without it, an SQLite file: cases.sqlite in a
  # replay's folder, or ./NAME.cases.sqlite for topics. With a password, better set as MONITOR_CASES__DATABASE.
  database: null
  # Sources that name the same queue in `database` share their cases. Without it, each folder or name has its own.
  queue: null

# Messages about cases, from `monitor replay --append` and `monitor serve --topic`.
notify:
  # Apprise addresses, such as slack://TOKEN/#surveillance. Better set as MONITOR_NOTIFY__URLS, in JSON.
  urls: []
  # A message goes out when a case opens at or above this severity, or grows to it or beyond.
  severity: medium
  # The page's address, as readers reach it. Without it, that of `monitor serve` on this machine.
  link: null
  # More cases than this at once are sent as one digest.
  digest_above: 3
  # `serve` sends at once, up to five times in a row. Then cases gather, and it sends once in this long.
  gather: 1m

# The connection to Kafka, and the topics that the monitor writes.
kafka:
  # Brokers, as host:port,host:port.
  bootstrap_servers: 127.0.0.1:9092
  # `both` is fastest: kafka-python reads and confluent-kafka writes. Kerberos needs kafka-python alone.
  client: both
  # `SSL` and `SASL_SSL` use TLS, and check the broker's certificate and name.
  security_protocol: PLAINTEXT
  # The authorities that sign the brokers' certificates (PEM). Without it, the system's.
  ca_file: null
  # The monitor's own certificate (PEM), for brokers that ask for one.
  certificate_file: null
  # The unencrypted private key (PEM) of `certificate_file`.
  key_file: null
  # How to log in, under `SASL_SSL` and `SASL_PLAINTEXT`. `AWS_MSK_IAM` needs the `msk` extra.
  sasl_mechanism: PLAIN
  # The user to log in as.
  username: null
  # Better set as MONITOR_KAFKA__PASSWORD, or by `password_file`.
  password: null
  # A file that holds the password, read at each new connection where `password` is not set.
  password_file: null
  # Where `OAUTHBEARER` gets tokens for the user and the password. Without it, the password is the token.
  oauth_url: null
  # The scope to ask `oauth_url` for.
  oauth_scope: null
  # Sent to the brokers with each token, such as Confluent Cloud's logicalCluster and identityPoolId.
  oauth_extensions: {}
  # The cluster's region for `AWS_MSK_IAM`, where the brokers' names do not tell it.
  aws_region: null
  # The client's own settings, such as `compression.type: zstd`. With any, `both` means confluent-kafka alone.
  options: {}
  # How long to wait for a broker's answer. A command that is starting gives up; a running worker tries again.
  timeout: 5s
  # A worker restarted with the same id takes over at once. Without it, the host's name and the metrics port.
  worker_id: null
  # A worker that is silent for this long loses its partitions to the others. Brokers ask for 6s or more.
  session_timeout: 10s
  # The longest that a commit may take, and that a dead worker's open transaction holds up readers.
  transaction_timeout: 30s
  # The least time between batches once a worker has caught up. Longer costs latency and saves CPU.
  commit_interval: 50ms
  # An agent's last order is complete when no fill of that agent has come for this long.
  quiet_time: 200ms
  # How often the order-to-trade ratios that have changed are written to NAME.activity.
  activity_interval: 10s
  # How long an order waits for live quotes or books to pass its time, before it goes on with those there are.
  join_wait: 2s
  # Bad messages are set aside. A worker stops once most of a topic's messages have been bad for this long.
  reject_limit: 1m
  # False accepts any key that decides the agent, such as an encoded one. A split agent still stops the worker.
  key_is_agent: true
  # Partitions of a topic that `monitor publish` creates. No more workers than this can share it.
  partitions: 4
  # Replicas of the topics that the monitor creates. Without it, the brokers' default.
  replication_factor: null
  # How long the topics that the monitor creates keep their messages. State is kept for good.
  retention: 90d

# Metrics, health checks, the live page and logs.
service:
  # The address to listen on. Any but loopback needs `token`, `users_file` or `user_header`.
  host: 127.0.0.1
  # The port to listen on; 0 is any free one. Without it, the first free one from 9108 up.
  port: null
  # A shared token, which may read but not act on cases. Better set as MONITOR_SERVICE__TOKEN, or by `token_file`.
  token: null
  # A file that holds the token, read where `token` is not set.
  token_file: null
  # A `name:token` line for each person who may act on cases. It is read at each request.
  users_file: null
  # The header in which a proxy names the person whom it has logged in, such as X-Forwarded-User.
  user_header: null
  # The addresses or networks from which `user_header` is believed.
  trusted_proxies:
  - 127.0.0.1/32
  - ::1/128
  # /healthz fails when a worker has made no progress for this long, whatever the cause.
  stall_limit: 2m
  # Agents with metric series of their own, per worker: those lately alerted, then those that drift most.
  max_agents: 500
  # Instruments with metric series of their own, per worker: those with the most books.
  max_instruments: 200
  # An agent's or instrument's series vanish this long after its last window or book.
  series_lifetime: 1d
  # Log lines on standard error: `plain` text, or one `json` object a line.
  log_format: plain
  # The least severe of the monitor's log lines to show. Libraries show only warnings and errors.
  log_level: info
