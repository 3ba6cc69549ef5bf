# For a Prometheus in the cluster. It finds every outrigger container by its port's name.
rule_files: [alerts.yml]

scrape_configs:
  - job_name: outrigger
    kubernetes_sd_configs: [{ role: pod }]
    relabel_configs:
      - { source_labels: [__meta_kubernetes_pod_container_port_name], regex: outrigger-admin, action: keep }
      - { source_labels: [__meta_kubernetes_pod_phase], regex: Succeeded|Failed, action: drop }
      - { source_labels: [__meta_kubernetes_namespace], target_label: namespace }
      - { source_labels: [__meta_kubernetes_pod_name], target_label: instance }
