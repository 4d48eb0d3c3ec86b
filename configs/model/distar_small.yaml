# DI-star's shape at a size for one GPU: a transformer, a ResNet, an LSTM and a critic with secrets.
encoder: transformer
core: lstm
width: 128
depth: 3
attention_heads: 2
expansion: 4
head_width: 32
grid_width: 16
grid_depth: 2
secrets: true
