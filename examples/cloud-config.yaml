# The cloud config with every key. docs/configuration.md describes them.
cluster_id: 00000000-0000-4000-8000-000000000000
token_file: /etc/doks-autoscaler/token
url: https://api.digitalocean.com
refresh_interval: 30s
max_hourly_cost: 12.50
time_zone: Europe/Berlin
