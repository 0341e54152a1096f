//! A Service's addresses and node ports.

use serde_json::Value;

use super::{Fields, take};

const ADDRESSES: [&str; 3] = ["clusterIP", "clusterIPs", "ipFamilies"];

fn is_service(object: &Value) -> bool {
    object.kind() == "Service" && object.group().is_empty()
}

/// Where a Service has its node ports.
pub fn node_ports(service: &Value) -> Vec<(String, i64)> {
    let places = (0..service.items("/spec/ports").len()).map(|at| format!("/spec/ports/{at}/nodePort"));
    let places = places.chain(["/spec/healthCheckNodePort".into()]);
    places.filter_map(|place| service.at(&place).as_i64().map(|port| (place, port))).collect()
}

/// A Service with more and more of its address and node ports left for the server to assign. Nothing for another kind.
pub fn address_fallbacks(service: &Value) -> Vec<Value> {
    let ports: Vec<_> = node_ports(service).into_iter().map(|(place, _)| place).collect();
    let (mut choices, mut all) = (vec![&ports[..0]], Vec::new());
    choices.extend(ports.chunks(1).chain([&ports[..]]));
    for (ports, frees_address) in
        choices.into_iter().flat_map(|ports| [(ports, false), (ports, true)]).filter(|_| is_service(service))
    {
        let mut freer = service.clone();
        for (holder, key) in ports.iter().filter_map(|place| place.rsplit_once('/')) {
            freer.pointer_mut(holder).and_then(Value::as_object_mut).map(|it| it.remove(key));
        }
        for key in ADDRESSES
            .into_iter()
            .filter(|key| frees_address && (*key == "ipFamilies" || service["spec"]["clusterIP"] != "None"))
        {
            take(&mut freer, &["spec", key]);
        }
        if freer != *service && !all.contains(&freer) {
            all.push(freer);
        }
    }
    all
}

/// Gives a saved Service the address of the live one, which cannot change, and the node ports if that has been recreated.
pub fn keep_addresses(saved: &mut Value, live: &Value) {
    let is_headless = |service: &Value| service["spec"]["clusterIP"] == "None";
    if !is_service(live) || saved.uid() == live.uid() || is_headless(saved) != is_headless(live) {
        return;
    }
    let places = ADDRESSES
        .map(|key| format!("/spec/{key}"))
        .into_iter()
        .chain(node_ports(saved).into_iter().map(|(place, _)| place));
    for place in places {
        if let Some((old, value)) = saved.pointer_mut(&place).zip(live.pointer(&place)) {
            *old = value.clone();
        }
    }
}

/// Of a Service or an Ingress.
pub fn load_balancer_addresses(object: &Value) -> impl Iterator<Item = &str> {
    object.items("/status/loadBalancer/ingress").iter().filter_map(|it| it["ip"].as_str().or(it["hostname"].as_str()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_service_gives_up_its_address_before_a_node_port_and_stays_headless() {
        let service = |spec| json!({"apiVersion": "v1", "kind": "Service", "spec": spec});
        let tried =
            address_fallbacks(&service(json!({"clusterIP": "10.0.0.1", "ports": [{"nodePort": 1}, {"nodePort": 2}]})));
        let kept = |it: &Value| {
            format!("{} {:?}", it.text("/spec/clusterIP"), Vec::from_iter(node_ports(it).iter().map(|it| it.1)))
        };
        let expected = [" [1, 2]", "10.0.0.1 [2]", " [2]", "10.0.0.1 [1]", " [1]", "10.0.0.1 []", " []"];
        assert_eq!(Vec::from_iter(tried.iter().map(kept)), expected);
        let headless = address_fallbacks(&service(json!({"clusterIP": "None", "ipFamilies": ["IPv6"]})));
        assert_eq!(headless, [service(json!({"clusterIP": "None"}))]);
    }
}
