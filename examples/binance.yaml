# Binance's spot trade history, a file an account. Amounts have their unit: 0.05BTC for the pair BTCUSDT.
#   monitor check heron.csv --config examples/binance.yaml
input:
  fills:
    agent: "{file}"
    columns: {time: Date(UTC), instrument: Pair}
    time_zone: UTC
    derive:
      # A ticker may begin with a digit, as 1INCH does. So the unit's length is the pair's, less the quote asset's.
      quantity: LEFT(Executed, LENGTH(Executed) + LENGTH(LTRIM(Amount, '0123456789.,')) - LENGTH(Pair))
