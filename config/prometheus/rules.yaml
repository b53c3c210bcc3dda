# Alerts for capacity-guard. `critical` pages and `warning` does not; docs/runbook.md has an entry for each.
# One scrape job, with "capacity-guard" in its name, must cover the replicas of one autoscaler.
groups:
  # A group can be emptied in little over a minute. With a scrape every 30 s, these fire within 45.
  - name: capacity-guard-losses
    interval: 15s
    rules:
      # A counter may come back from a restart at the value that it had before.
      - record: capacity_guard:restart:recent
        expr: changes(process_start_time_seconds{job=~".*capacity-guard.*"}[5m]) > 0

      # Each is present for 5 minutes after its counter rose. Unlike increase(), this sees a rise
      # that came before the group's first scrape, as after a restart or a change of leader.
      - record: capacity_guard:losses:recent
        expr: |
          group by (cluster, namespace, job, group, cause) (
            capacity_guard_instances_lost_total > 0
            unless (
              capacity_guard_instances_lost_total == last_over_time(capacity_guard_instances_lost_total[1h] offset 5m)
              unless on (cluster, namespace, job, instance) capacity_guard:restart:recent
            )
          )

      - record: capacity_guard:wrong_readings:recent
        expr: |
          group by (cluster, namespace, job, group, corrected) (
            capacity_guard_wrong_readings_total > 0
            unless (
              capacity_guard_wrong_readings_total == last_over_time(capacity_guard_wrong_readings_total[1h] offset 5m)
              unless on (cluster, namespace, job, instance) capacity_guard:restart:recent
            )
          )

      - alert: CapacityGuardInstancesLost
        expr: max_over_time(capacity_guard:losses:recent{cause=~"outside-resize|observed-write|busy-delete"}[30m])
        labels: { severity: critical }
        annotations:
          summary: Instances of {{ $labels.group }} were deleted without a drain ({{ $labels.cause }}).
          runbook: docs/runbook.md#capacityguardinstanceslost

      - alert: CapacityGuardWrongReadingUncorrected
        expr: max_over_time(capacity_guard:wrong_readings:recent{corrected="false"}[30m])
        labels: { severity: critical }
        annotations:
          summary: The autoscaler was shown a size for {{ $labels.group }} below its running instances. The next scale-up may delete nodes.
          runbook: docs/runbook.md#capacityguardwrongreadinguncorrected

      # A former leader keeps its last value, so only a replica that gets calls counts.
      - record: capacity_guard:held:now
        expr: |
          group by (cluster, namespace, job, group, by) (
            capacity_guard_group_held_instances > 0
            and on (cluster, namespace, job, instance) rate(capacity_guard_requests_total[5m]) > 0
          )

      - alert: CapacityGuardShieldHolds
        expr: capacity_guard:held:now{by="shield"}
        labels: { severity: critical }
        annotations:
          summary: Someone lowered {{ $labels.group }}. Its instances stand only because the guard protects them.
          runbook: docs/runbook.md#capacityguardshieldholds

      - alert: CapacityGuardUnexplainedLoss
        expr: max_over_time(capacity_guard:losses:recent{cause="unknown"}[30m])
        labels: { severity: warning }
        annotations:
          summary: Instances of {{ $labels.group }} went without a drain, and the guard could not tell why.
          runbook: docs/runbook.md#capacityguardunexplainedloss

      - alert: CapacityGuardWrongReadingCorrected
        expr: max_over_time(capacity_guard:wrong_readings:recent{corrected="true"}[30m])
        labels: { severity: warning }
        annotations:
          summary: The cloud reported a size for {{ $labels.group }} below its running instances. The guard corrected it.
          runbook: docs/runbook.md#capacityguardwrongreadingcorrected

  - name: capacity-guard
    rules:
      # Present for 5 minutes after a write that failed its check, even one before the group's first scrape.
      - record: capacity_guard:stopped_writes:recent
        expr: |
          group by (cluster, namespace, job, group, outcome) (
            capacity_guard_writes_total{outcome=~"refused|unverifiable|would_refuse|would_wait"} > 0
            unless capacity_guard_writes_total == last_over_time(capacity_guard_writes_total[1h] offset 5m)
          )

      # Counts minutes, not writes, so that a burst of retries is one occasion of about 5 minutes.
      # Three occasions in 35 minutes page, or four in 130 once the autoscaler backs off for 30 at a time.
      - alert: CapacityGuardRefusingRepeatedly
        expr: |
          (
            count_over_time(capacity_guard:stopped_writes:recent{outcome="refused"}[35m:1m]) > 12
            or count_over_time(capacity_guard:stopped_writes:recent{outcome="refused"}[130m:1m]) > 17
          )
          and max_over_time(capacity_guard:stopped_writes:recent[30m])
        labels: { severity: critical }
        annotations:
          summary: Writes to {{ or $labels.group "an unknown group" }} keep being refused. Its nodes are safe, but it may not scale.
          runbook: docs/runbook.md#capacityguardrefusingrepeatedly

      # The autoscaler sends a size repair in each loop, and scales nothing until it passes.
      - alert: CapacityGuardStopsAutoscaler
        expr: group by (cluster, namespace, job, group) (rate(capacity_guard_size_repairs_stopped_total[2m]) > 0)
        for: 4m
        labels: { severity: critical }
        annotations:
          summary: A size repair of {{ $labels.group }} keeps being refused, which stops the autoscaler's loop for every group.
          runbook: docs/runbook.md#capacityguardstopsautoscaler

      # Two occasions in 65 minutes.
      - alert: CapacityGuardCannotVerify
        expr: |
          count_over_time(capacity_guard:stopped_writes:recent{outcome="unverifiable"}[65m:1m]) > 7
          and max_over_time(capacity_guard:stopped_writes:recent[30m])
        labels: { severity: critical }
        annotations:
          summary: Writes to {{ or $labels.group "an unknown group" }} cannot be checked against the cloud, so it does not scale.
          runbook: docs/runbook.md#capacityguardcannotverify

      # After a true eviction the floor comes down to the reported size within `confirm-after` and two refreshes.
      # The 7m must be longer than that. It keeps one eviction after another from looking like one long fault.
      - alert: CapacityGuardCorrectionLasting
        expr: |
          group by (cluster, namespace, job, group) (
            rate(capacity_guard_readings_total{outcome=~"corrected|would_correct"}[3m]) > 0
            unless ignoring (outcome)
            min_over_time(capacity_guard_group_floor[7m]) <= capacity_guard_group_reported_capacity offset 7m
          )
        for: 8m
        labels: { severity: critical }
        annotations:
          summary: The cloud keeps reporting a size for {{ $labels.group }} that its instances contradict.
          runbook: docs/runbook.md#capacityguardcorrectionlasting

      - alert: CapacityGuardWouldRefuse
        expr: max_over_time(capacity_guard:stopped_writes:recent{outcome="would_refuse"}[30m])
        labels: { severity: critical }
        annotations:
          summary: An unsafe write to {{ or $labels.group "an unknown group" }} was forwarded in observe mode. Nodes may be being deleted.
          runbook: docs/runbook.md#capacityguardwouldrefuse

      # The average also catches a guard that comes up between crashes.
      - alert: CapacityGuardDown
        expr: avg_over_time(up{job=~".*capacity-guard.*"}[5m]) < 0.5 and up
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: The guard in {{ or $labels.pod $labels.instance }} is down, so that autoscaler cannot reach the cloud.
          runbook: docs/runbook.md#capacityguarddown

      - alert: CapacityGuardAbsent
        expr: |
          group by (cluster, namespace, job) (last_over_time(up{job=~".*capacity-guard.*"}[6h]))
            unless group by (cluster, namespace, job) (up{job=~".*capacity-guard.*"})
          or absent_over_time(up{job=~".*capacity-guard.*"}[6h])
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: Prometheus finds no guard to scrape. The autoscaler may be running without one.
          runbook: docs/runbook.md#capacityguardabsent

      # Summed over replicas, because a standby sees no traffic.
      - alert: CapacityGuardBypassed
        expr: |
          sum by (cluster, namespace, job) (rate(capacity_guard_requests_total[10m])) == 0
          unless on (cluster, namespace, job) up{job=~".*capacity-guard.*"} == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No replica of the guard gets calls. The autoscaler goes around it, or has stopped.
          runbook: docs/runbook.md#capacityguardbypassed

      - alert: CapacityGuardRefused
        expr: max_over_time(capacity_guard:stopped_writes:recent{outcome=~"refused|unverifiable"}[30m])
        labels: { severity: warning }
        annotations:
          summary: A write to {{ or $labels.group "an unknown group" }} was {{ $labels.outcome }}. Nothing was changed.
          runbook: docs/runbook.md#capacityguardrefused

      - alert: CapacityGuardWouldRefuseAfterEviction
        expr: max_over_time(capacity_guard:stopped_writes:recent{outcome="would_wait"}[30m])
        labels: { severity: warning }
        annotations:
          summary: In observe mode, a write to {{ $labels.group }} fell below the floor while an eviction was being confirmed.
          runbook: docs/runbook.md#capacityguardwouldrefuseaftereviction

      - alert: CapacityGuardProbesFailing
        expr: |
          group by (cluster, namespace, job, group) (
            rate(capacity_guard_probe_failures_total[5m]) > 0 or rate(capacity_guard_census_failures_total[5m]) > 0
          )
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The guard's own reads of {{ $labels.group }} keep failing.
          runbook: docs/runbook.md#capacityguardprobesfailing

      - alert: CapacityGuardWitnessFailing
        expr: capacity_guard_witness_synced == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The guard in {{ or $labels.pod $labels.instance }} cannot watch Nodes, and has only the cloud's word.
          runbook: docs/runbook.md#capacityguardwitnessfailing

      # A damaged or newer state is found once, which may be before the first scrape.
      - alert: CapacityGuardStateFailing
        expr: |
          capacity_guard_state_errors_total > 0
          unless capacity_guard_state_errors_total == last_over_time(capacity_guard_state_errors_total[1h] offset 30m)
        labels: { severity: warning }
        annotations:
          summary: The guard had a saved-state error ({{ $labels.kind }}). A restart may lose what it knows.
          runbook: docs/runbook.md#capacityguardstatefailing

      - alert: CapacityGuardPermissionDenied
        expr: capacity_guard_permission_denied == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The guard may not {{ $labels.verb }} {{ $labels.resource }}, so a feature is off.
          runbook: docs/runbook.md#capacityguardpermissiondenied

      - alert: CapacityGuardLateLaunch
        expr: increase(capacity_guard_late_launches_total{restored="false"}[30m]) > 0
        labels: { severity: warning }
        annotations:
          summary: An instance of {{ $labels.group }} launched after its target was lowered. The cloud may delete a busy one.
          runbook: docs/runbook.md#capacityguardlatelaunch

      - alert: CapacityGuardFinding
        expr: group by (cluster, namespace, job, finding, subject) (capacity_guard_finding == 1)
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Capacity is stuck at {{ $labels.subject }} ({{ $labels.finding }}).
          runbook: docs/runbook.md#capacityguardfinding

      # A replica that has stopped leading keeps its last value, so it is left out.
      - alert: CapacityGuardGroupUnmatched
        expr: |
          group by (cluster, namespace, job, group) (
            capacity_guard_group_unmatched == 1
            and on (cluster, namespace, job, instance) rate(capacity_guard_requests_total[5m]) > 0
          )
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: No running instance of {{ $labels.group }} matches a Node. The autoscaler may delete them all as unregistered.
          runbook: docs/runbook.md#capacityguardgroupunmatched

      - alert: CapacityGuardAboveTarget
        expr: capacity_guard:held:now{by="others"}
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Scale-in protection that is not the guard's keeps {{ $labels.group }} above its target.
          runbook: docs/runbook.md#capacityguardabovetarget

      # Without the permission, the guard tries every 10 minutes.
      - alert: CapacityGuardShieldFailing
        expr: group by (cluster, namespace, job, group) (increase(capacity_guard_shield_failures_total[30m]) > 1.5)
        labels: { severity: warning }
        annotations:
          summary: The guard cannot protect the instances of {{ $labels.group }}.
          runbook: docs/runbook.md#capacityguardshieldfailing

      - alert: CapacityGuardLeftPaused
        expr: group by (cluster, namespace, job, group) (capacity_guard_group_paused == 1)
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: The guard has been paused on {{ $labels.group }} for over an hour, and does not protect it.
          runbook: docs/runbook.md#capacityguardleftpaused

      # A rollout from observe to enforce has both for a while, so a replica that enforces now clears this.
      - alert: CapacityGuardStoppedEnforcing
        expr: |
          group by (cluster, namespace, job) (capacity_guard_info{mode="observe"})
          and group by (cluster, namespace, job) (last_over_time(capacity_guard_info{mode="enforce"}[7d]))
          unless group by (cluster, namespace, job) (capacity_guard_info{mode="enforce"})
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: The guard went from enforce mode to observe mode, and now protects nothing.
          runbook: docs/runbook.md#capacityguardstoppedenforcing

      # The week runs on through new pods, and through up to an hour with none.
      - alert: CapacityGuardLeftObserving
        expr: |
          group by (cluster, namespace, job) (last_over_time(capacity_guard_info{mode="observe"}[1h]))
          unless group by (cluster, namespace, job) (capacity_guard_info{mode="enforce"})
        for: 7d
        labels: { severity: warning }
        annotations:
          summary: The guard has been in observe mode for over a week, and protects nothing.
          runbook: docs/runbook.md#capacityguardleftobserving
