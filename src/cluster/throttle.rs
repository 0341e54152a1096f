//! How many requests may be in flight: fewer once the server asks for that, and slowly more again.

use std::sync::{Mutex, PoisonError};

use tokio::sync::{Semaphore, SemaphorePermit};

use super::CONCURRENCY;

const FEWEST: usize = 2;
const SUCCESSES_FOR_A_SLOT: usize = 8;

pub(super) struct Throttle {
    slots: Semaphore,
    /// In successes that it takes to get all slots back.
    debt: Mutex<usize>,
}

impl Throttle {
    pub fn new() -> Self {
        Self { slots: Semaphore::new(CONCURRENCY), debt: Mutex::new(0) }
    }

    pub async fn enter(&self) -> Option<SemaphorePermit<'_>> {
        self.slots.acquire().await.ok()
    }

    pub fn leave(&self, slot: SemaphorePermit<'_>, was_throttled: bool) {
        let mut debt = self.debt.lock().unwrap_or_else(PoisonError::into_inner);
        if was_throttled && debt.div_ceil(SUCCESSES_FOR_A_SLOT) < CONCURRENCY - FEWEST {
            *debt += SUCCESSES_FOR_A_SLOT;
            slot.forget();
        } else if !was_throttled && *debt > 0 {
            *debt -= 1;
            self.slots.add_permits(debt.is_multiple_of(SUCCESSES_FOR_A_SLOT).into());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn slots_go_with_refusals_and_all_come_back() {
        let throttle = Throttle::new();
        for (requests, was_throttled, slots) in [(5, true, 27), (8, false, 28), (99, true, 2), (999, false, 32)] {
            for _ in 0..requests {
                throttle.leave(throttle.enter().await.unwrap(), was_throttled);
            }
            assert_eq!(throttle.slots.available_permits(), slots);
        }
    }
}
