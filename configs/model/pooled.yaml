encoder: pooled
