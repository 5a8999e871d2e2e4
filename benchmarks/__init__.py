"""Quality and speed, measured beside the peers. `make bench` runs them."""
