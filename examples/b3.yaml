# B3's raw trade files, such as NEG_OPCOES_20161221.zip: one row a trade, with both brokers.
#   monitor check NEG_OPCOES_20161221.zip --config examples/b3.yaml
time_zone: America/Sao_Paulo
input:
  fills:
    header: false
    comments: [RH, RT]  # the title and the trailer
    drop: {6: 2}  # cancelled trades
    columns:
      date: 0
      instrument: 1
      trade_id: 2
      price: 3
      quantity: 4
      clock: 5
      buyer_order_id: 8
      buyer_aggressor: 10
      seller_order_id: 12
      seller_aggressor: 14
      buyer: 16
      seller: 17
    aggressive: [1]
    passive: [0, 2]
    strip_zeros: [agent, order_id, trade_id]
