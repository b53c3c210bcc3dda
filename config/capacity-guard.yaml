# capacity-guard serve --config capacity-guard.yaml
# These are the defaults, but for the provider. docs/settings.md lists every setting.
provider: azure
listen: 127.0.0.1:8601
metrics-listen: :9601

# With observe, the guard only reports what it would do, and protects nothing.
mode: enforce

cache-ttl: 5s
stale-for: 0
confirm-after: 2m
settle: 2m

# Unknown mutating calls to forward unchecked, such as "PUT /subscriptions/*/providers/microsoft.network/*".
passthrough: []
