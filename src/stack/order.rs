//! The order of things that wait for each other, each known by its position.

use crate::Result;

pub fn positions<T: PartialEq>(all: &[T], wanted: &[T]) -> Vec<usize> {
    wanted.iter().filter_map(|one| all.iter().position(|other| other == one)).collect()
}

/// The given order as far as `waits_for` allows it, or a cycle.
pub fn sorted(waits_for: &[Vec<usize>]) -> Result<Vec<usize>, Vec<usize>> {
    let (mut order, mut placed) = (Vec::new(), vec![false; waits_for.len()]);
    while let Some(first) = placed.iter().position(|placed| !placed) {
        let mut path = vec![first];
        while let Some(awaited) = waits_for[path[path.len() - 1]].iter().copied().filter(|other| !placed[*other]).min()
        {
            if let Some(start) = path.iter().position(|on_path| *on_path == awaited) {
                return Err(path.split_off(start));
            }
            path.push(awaited);
        }
        placed[path[path.len() - 1]] = true;
        order.extend(path.last());
    }
    Ok(order)
}

#[cfg(test)]
mod tests {
    #[test]
    fn what_is_awaited_is_pulled_forward_and_all_else_keeps_its_place() {
        assert_eq!(super::sorted(&[vec![3], vec![], vec![0, 1], vec![]]), Ok(vec![3, 0, 1, 2]));
        assert_eq!(super::sorted(&[vec![1], vec![2], vec![1]]), Err(vec![1, 2]));
    }
}
