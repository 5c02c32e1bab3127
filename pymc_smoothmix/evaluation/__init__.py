"""Cross-validation, backtests and model comparison."""
