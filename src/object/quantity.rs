//! Resource quantities, which the server rewrites in its own spelling.

use serde_json::Value;

/// Whether both are quantities of the same amount, as `0.5` and `500m` are.
pub fn same_amount(a: &Value, b: &Value) -> bool {
    matches!((amount(a), amount(b)), (Some(a), Some(b)) if (a - b).abs() <= a.abs() * 1e-13)
}

pub fn amount(value: &Value) -> Option<f64> {
    const SUFFIXES: [(&str, f64, i32); 15] = [
        ("Ki", 1024.0, 1),
        ("Mi", 1024.0, 2),
        ("Gi", 1024.0, 3),
        ("Ti", 1024.0, 4),
        ("Pi", 1024.0, 5),
        ("Ei", 1024.0, 6),
        ("n", 1000.0, -3),
        ("u", 1000.0, -2),
        ("m", 1000.0, -1),
        ("k", 1000.0, 1),
        ("M", 1000.0, 2),
        ("G", 1000.0, 3),
        ("T", 1000.0, 4),
        ("P", 1000.0, 5),
        ("E", 1000.0, 6),
    ];
    let Some(text) = value.as_str() else { return value.as_f64() };
    let scaled =
        SUFFIXES.iter().find_map(|(suffix, base, power)| Some((text.strip_suffix(suffix)?, base.powi(*power))));
    let (digits, scale) = scaled.unwrap_or((text, 1.0));
    digits.parse::<f64>().ok().map(|number| number * scale)
}
