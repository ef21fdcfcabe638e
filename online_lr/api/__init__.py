"""What Python programs import: `OnlineRegressor` and `refit`."""
