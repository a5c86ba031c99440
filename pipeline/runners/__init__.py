"""Where a graph runs. Each runner's class supplies the options and the services that it needs."""
