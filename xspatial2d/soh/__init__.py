"""SOH: how much heterogeneity the outlier patterns explain (Ren et al. 2026)."""
