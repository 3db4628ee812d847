# Swaps as two amounts, as in Dune's dex.trades. USDC is the quote asset, and the other token is the instrument.
# A swap without USDC has no side, and is rejected: filter those out in the query, or add their quote assets here.
#   monitor check swaps.csv --config examples/dex_swaps.yaml
input:
  fills:
    columns: {time: block_time, agent: taker, order_id: tx_hash}
    derive:
      side: CASE WHEN token_sold_symbol = 'USDC' THEN 'buy' WHEN token_bought_symbol = 'USDC' THEN 'sell' END
      instrument: CASE WHEN token_sold_symbol = 'USDC' THEN token_bought_symbol ELSE token_sold_symbol END
      quantity: CASE WHEN token_sold_symbol = 'USDC' THEN token_bought_amount ELSE token_sold_amount END
      price: >-
        CASE WHEN token_sold_symbol = 'USDC' THEN token_sold_amount / token_bought_amount
        ELSE token_bought_amount / token_sold_amount END
