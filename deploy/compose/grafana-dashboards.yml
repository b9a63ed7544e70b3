apiVersion: 1
providers:
  - name: writegate
    type: file
    options:
      path: /etc/grafana/dashboards
