# For `promtool test rules`. Each alert is quiet at first, and then fires.
rule_files: [../chart/files/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'nodevouch_leader{instance="a"}', values: '1+0x10 0+0x20'}
      - {series: 'nodevouch_leader{instance="b"}', values: '0+0x30'}
    alert_rule_test:
      - {alertname: NodevouchNoLeader, eval_time: 10m}
      - alertname: NodevouchNoLeader
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No nodevouch controller is labelling Nodes. Labels stay as they are.
  # Each node reports to one replica only, and one of them stops.
  - interval: 1m
    input_series:
      - {series: 'nodevouch_last_report_timestamp_seconds{instance="a",node="live"}', values: '0+60x40'}
      - {series: 'nodevouch_last_report_timestamp_seconds{instance="b",node="live"}', values: '0+0x40'}
      - {series: 'nodevouch_last_report_timestamp_seconds{instance="a",node="silent"}', values: '0+0x40'}
      - {series: 'nodevouch_last_report_timestamp_seconds{instance="b",node="silent"}', values: '0+60x10 600+0x30'}
    alert_rule_test:
      - {alertname: NodevouchAgentSilent, eval_time: 25m}
      - alertname: NodevouchAgentSilent
        eval_time: 35m
        exp_alerts:
          - exp_labels: {node: silent, severity: warning}
            exp_annotations:
              summary: The agent on silent has not reported for 15 minutes.
  - interval: 1m
    input_series:
      - {series: 'nodevouch_nodes{instance="a",verified="false"}', values: '1+0x40'}
      - {series: 'nodevouch_nodes_without_agent{instance="a"}', values: '0+0x40'}
    alert_rule_test:
      - {alertname: NodevouchNodesUnverified, eval_time: 20m}
      - alertname: NodevouchNodesUnverified
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations:
              summary: Some Nodes are unverified. `kubectl nodevouch doctor` names them.
  - interval: 1m
    input_series:
      - {series: 'nodevouch_reports_total{outcome="refused",code="WrongAccount"}', values: '0+1x40'}
      - {series: 'nodevouch_reports_total{outcome="accepted",code="Stored"}', values: '0+9x40'}
    alert_rule_test:
      - {alertname: NodevouchReportsRefused, eval_time: 15m}
      - alertname: NodevouchReportsRefused
        eval_time: 30m
        exp_alerts:
          - exp_labels: {code: WrongAccount, severity: warning}
            exp_annotations:
              summary: Reports keep being refused with WrongAccount.
  - interval: 1m
    input_series:
      - {series: 'nodevouch_patches_total{outcome="error"}', values: '0+0x15 1+4x25'}
      - {series: 'nodevouch_patches_total{outcome="ok"}', values: '0+9x40'}
    alert_rule_test:
      - {alertname: NodevouchPatchesFailing, eval_time: 15m}
      - alertname: NodevouchPatchesFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Patches to Nodes keep failing. The leader's log has them under PatchFailed.
  - interval: 1m
    input_series:
      - {series: 'nodevouch_repairs_total', values: '0+1x20 30+9x30'}
    alert_rule_test:
      - {alertname: NodevouchLabelsFoughtOver, eval_time: 20m}
      - alertname: NodevouchLabelsFoughtOver
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Something keeps changing nodevouch's labels. The LabelsRepaired Events say where.
  - interval: 1m
    input_series:
      - {series: 'nodevouch_watch_errors_total{resource="nodes"}', values: '0 1+0x15 2+5x25'}
    alert_rule_test:
      - {alertname: NodevouchWatchFailing, eval_time: 15m}
      - alertname: NodevouchWatchFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: {resource: nodes, severity: warning}
            exp_annotations:
              summary: The controller cannot watch nodes.
  - interval: 1m
    input_series:
      - {series: 'nodevouch_certificate_expiry_timestamp_seconds{certificate="serving"}', values: '606000+0x40'}
    alert_rule_test:
      - {alertname: NodevouchCertificateExpiring, eval_time: 20m}
      - alertname: NodevouchCertificateExpiring
        eval_time: 35m
        exp_alerts:
          - exp_labels: {certificate: serving, severity: warning}
            exp_annotations:
              summary: The serving certificate expires within a week and has not been renewed.
  - interval: 1m
    input_series:
      - {series: 'nodevouch_rule_accepted{rule="gpu"}', values: '1+0x15 0+0x25'}
    alert_rule_test:
      - {alertname: NodevouchRuleRefused, eval_time: 15m}
      - alertname: NodevouchRuleRefused
        eval_time: 30m
        exp_alerts:
          - exp_labels: {rule: gpu, severity: warning}
            exp_annotations:
              summary: The rule gpu is refused. `kubectl nodevouch doctor` says why.
  - interval: 1m
    input_series:
      - {series: 'nodevouch_rule_braked{rule="gpu"}', values: '0+0x5 1+0x5'}
    alert_rule_test:
      - {alertname: NodevouchRuleBraked, eval_time: 5m}
      - alertname: NodevouchRuleBraked
        eval_time: 7m
        exp_alerts:
          - exp_labels: {rule: gpu, severity: warning}
            exp_annotations:
              summary: Labels of gpu wait to be removed. `kubectl nodevouch doctor` gives the command that releases them.
  - interval: 1m
    input_series:
      - {series: nodevouch_owned_keys_broken, values: '0+0x5 1+0x5'}
    alert_rule_test:
      - {alertname: NodevouchOwnedKeysBroken, eval_time: 5m}
      - alertname: NodevouchOwnedKeysBroken
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The ConfigMap nodevouch-owned-keys cannot be read, so rules are not applied and new nodes keep the startup taint. `kubectl nodevouch doctor` gives the repair.
  - interval: 1m
    input_series:
      - {series: nodevouch_nodes_denied, values: '0+0x5 3+0x20'}
    alert_rule_test:
      - {alertname: NodevouchChangeDenied, eval_time: 12m}
      - alertname: NodevouchChangeDenied
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: An admission webhook or policy denies or undoes a change to some Nodes. `kubectl nodevouch doctor` names the key.
  - interval: 1m
    input_series:
      - {series: nodevouch_report_flaps_total, values: '0+0x35 1+0x35 2+1x10'}
    alert_rule_test:
      - {alertname: NodevouchReportFlapping, eval_time: 60m}
      - alertname: NodevouchReportFlapping
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A node's report keeps going back and forth, as it does when two agents run on it. The ReportFlapping Events say where.
  - interval: 1m
    input_series:
      - {series: 'nodevouch_reports_total{outcome="refused",code="ProofRequired"}', values: '0+0x20 1+1x20'}
    alert_rule_test:
      - {alertname: NodevouchProofFailing, eval_time: 19m}
      - alertname: NodevouchProofFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: An attested node's reports come with no valid proof. Its TPM has failed, or another machine has its credential. The Node's Events say which node.
  - interval: 1m
    input_series:
      - {series: 'nodevouch_client_requests_total{outcome="refused"}', values: '0+0x20 1+0x40'}
      - {series: 'nodevouch_client_requests_pending', values: '0+0x20 1+0x40'}
    alert_rule_test:
      - {alertname: NodevouchCredentialRefused, eval_time: 19m}
      - alertname: NodevouchCredentialRefused
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A request for a kubelet's credential was refused. A node cannot renew, or someone tries to take its name. `kubectl nodevouch doctor` says which.
      - {alertname: NodevouchCredentialPending, eval_time: 45m}
      - alertname: NodevouchCredentialPending
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A request for a kubelet's credential stays pending. `kubectl nodevouch doctor` gives the cause.
  - interval: 1m
    input_series:
      - {series: 'nodevouch_machines{state="unproven"}', values: '0+0x10 1+0x30'}
    alert_rule_test:
      - {alertname: NodevouchMachineUnproven, eval_time: 19m}
      - alertname: NodevouchMachineUnproven
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A Node is not the machine that its NodeMachine names. `kubectl get nodemachines` gives the reason.
  - interval: 1m
    input_series:
      - {series: 'nodevouch_devices_lost_total{kind="pci"}', values: '0+0x20 1+0x20'}
      - {series: 'nodevouch_nodes{verified="false"}', values: '2+0x40'}
      - {series: nodevouch_nodes_without_agent, values: '2+0x40'}
    alert_rule_test:
      - {alertname: NodevouchNodesUnverified, eval_time: 40m}
      - {alertname: NodevouchDeviceLost, eval_time: 19m}
      - alertname: NodevouchDeviceLost
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A PCI device has gone from a node. The DeviceLost Events say where.
