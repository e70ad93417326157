groups:
  - name: nodevouch
    rules:
      - alert: NodevouchNoLeader
        expr: absent(nodevouch_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No nodevouch controller is labelling Nodes. Labels stay as they are.
      - alert: NodevouchAgentSilent
        expr: time() - max by (node) (nodevouch_last_report_timestamp_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The agent on {{ $labels.node }} has not reported for 15 minutes.
      - alert: NodevouchNodesUnverified
        expr: max(sum by (instance) (nodevouch_nodes{verified="false"}) - sum by (instance) (nodevouch_nodes_without_agent)) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Some Nodes are unverified. `kubectl nodevouch doctor` names them.
      - alert: NodevouchReportsRefused
        expr: sum by (code) (rate(nodevouch_reports_total{outcome!="accepted"}[10m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: Reports keep being refused with {{ $labels.code }}.
      - alert: NodevouchPatchesFailing
        expr: sum(rate(nodevouch_patches_total{outcome="error"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Patches to Nodes keep failing. The leader's log has them under PatchFailed.
      - alert: NodevouchLabelsFoughtOver
        expr: sum(increase(nodevouch_repairs_total[10m])) > 20
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Something keeps changing nodevouch's labels. The LabelsRepaired Events say where.
      - alert: NodevouchWatchFailing
        expr: sum by (resource) (rate(nodevouch_watch_errors_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The controller cannot watch {{ $labels.resource }}.
      - alert: NodevouchCertificateExpiring
        expr: min by (certificate) (nodevouch_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.certificate }} certificate expires within a week and has not been renewed.
      - alert: NodevouchRuleRefused
        expr: min by (rule) (nodevouch_rule_accepted) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The rule {{ $labels.rule }} is refused. `kubectl nodevouch doctor` says why.
      - alert: NodevouchRuleBraked
        expr: max by (rule) (nodevouch_rule_braked) == 1
        labels: {severity: warning}
        annotations:
          summary: Labels of {{ $labels.rule }} wait to be removed. `kubectl nodevouch doctor` gives the command that releases them.
      - alert: NodevouchOwnedKeysBroken
        expr: max(nodevouch_owned_keys_broken) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The ConfigMap nodevouch-owned-keys cannot be read, so rules are not applied and new nodes keep the startup taint. `kubectl nodevouch doctor` gives the repair.
      - alert: NodevouchChangeDenied
        expr: max(nodevouch_nodes_denied) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: An admission webhook or policy denies or undoes a change to some Nodes. `kubectl nodevouch doctor` names the key.
      - alert: NodevouchReportFlapping
        expr: sum(increase(nodevouch_report_flaps_total[30m])) > 2
        labels: {severity: warning}
        annotations:
          summary: A node's report keeps going back and forth, as it does when two agents run on it. The ReportFlapping Events say where.
      - alert: NodevouchProofFailing
        expr: sum(increase(nodevouch_reports_total{code=~"ProofRequired|InvalidProof"}[15m])) > 1
        labels: {severity: warning}
        annotations:
          summary: An attested node's reports come with no valid proof. Its TPM has failed, or another machine has its credential. The Node's Events say which node.
      - alert: NodevouchMachineUnproven
        expr: max(nodevouch_machines{state="unproven"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A Node is not the machine that its NodeMachine names. `kubectl get nodemachines` gives the reason.
      - alert: NodevouchCredentialRefused
        expr: sum(increase(nodevouch_client_requests_total{outcome="refused"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A request for a kubelet's credential was refused. A node cannot renew, or someone tries to take its name. `kubectl nodevouch doctor` says which.
      - alert: NodevouchCredentialPending
        expr: max(nodevouch_client_requests_pending) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A request for a kubelet's credential stays pending. `kubectl nodevouch doctor` gives the cause.
      - alert: NodevouchDeviceLost
        expr: sum(increase(nodevouch_devices_lost_total{kind="pci"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A PCI device has gone from a node. The DeviceLost Events say where.
