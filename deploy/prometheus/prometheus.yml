global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

scrape_configs:
  # One job for each `monitor run --name`: the rules and the dashboard add up a job's workers.
  - job_name: monitor
    authorization:
      credentials_file: /run/secrets/monitor_token
    # Compose gives the service's name one address a worker.
    dns_sd_configs:
      - names: [monitor]
        type: A
        port: 9108
        refresh_interval: 10s
