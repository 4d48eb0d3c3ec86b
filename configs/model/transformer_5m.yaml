# About 5M parameters on Orbit Wars.
encoder: transformer
width: 256
depth: 6
attention_heads: 8
expansion: 4
activation: gelu
head_width: 64
