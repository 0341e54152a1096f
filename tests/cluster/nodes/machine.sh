# Stands in for ssh and for a provider's API in the tests' commands.
kubectl() { "KUBECTL" -n "$HELM_NAMESPACE" "$@"; }

note() { echo "$CHARTUP_NODE $CHARTUP_POOL $CHARTUP_ROLE $CHARTUP_VERSION" >> calls; }

in_place() {
    kubectl patch node "$CHARTUP_NODE" --subresource status --type merge \
        -p '{"status": {"nodeInfo": {"kubeletVersion": "'"$CHARTUP_VERSION"'"}}}'
}

# Adds a node of this name and version to the pool.
join() {
    label='"cloud.google.com/gke-nodepool": "'"$CHARTUP_POOL"'"'
    [ "$CHARTUP_ROLE" = worker ] || label='"node-role.kubernetes.io/control-plane": ""'
    echo '{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "'"$1"'", "labels": {'"$label"'}}, "status": {
        "capacity": {"pods": "99"}, "nodeInfo": {"kubeletVersion": "'"$2"'"},
        "conditions": [{"type": "Ready", "status": "True"}]}}' | kubectl create --validate=false -f - &&
        kubectl patch node "$1" --type merge -p '{"spec": {"taints": null}}'
}

replace() { kubectl delete node "$CHARTUP_NODE" --wait=false && join "${CHARTUP_NODE}x" "$CHARTUP_VERSION"; }

# Hangs, with a child that ignores SIGTERM.
hang() {
    (trap '' TERM; exec sleep 600) &
    echo $! > child.new && mv child.new child
    wait
}
