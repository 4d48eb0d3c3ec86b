# About 25M parameters on Orbit Wars.
encoder: transformer
width: 512
depth: 8
attention_heads: 8
expansion: 2.625
activation: swiglu
head_width: 64
remat: true
