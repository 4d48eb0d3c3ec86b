# About 0.8M parameters on Orbit Wars.
encoder: transformer
width: 128
depth: 4
attention_heads: 4
expansion: 4
activation: gelu
head_width: 32
