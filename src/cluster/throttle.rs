//! How many requests may be in flight: fewer once the server asks for that, and slowly more again.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::{Semaphore, SemaphorePermit};

use super::CONCURRENCY;

const FEWEST: usize = 2;
const SUCCESSES_FOR_A_SLOT: usize = 8;

/// Helm's `--qps` and `--burst-limit`. Zero is no limit.
#[derive(Clone, Copy, Default)]
pub struct Rate {
    pub per_second: f64,
    pub burst: usize,
}

pub(super) struct Throttle {
    rate: Rate,
    started: Instant,
    /// In seconds since the start: when the requests so far would all have gone out, one by one at that rate.
    paid_until: Mutex<f64>,
    slots: Semaphore,
    most: usize,
    /// In successes that it takes to get all slots back.
    debt: Mutex<usize>,
}

impl Throttle {
    pub fn new(rate: Rate) -> Self {
        let slots = Semaphore::new(if rate.burst == 0 { CONCURRENCY } else { rate.burst.clamp(FEWEST, CONCURRENCY) });
        Self {
            rate,
            started: Instant::now(),
            paid_until: Mutex::new(0.0),
            most: slots.available_permits(),
            slots,
            debt: Mutex::new(0),
        }
    }

    pub async fn enter(&self) -> Option<SemaphorePermit<'_>> {
        if let Some(wait) = self.wait_at(self.started.elapsed().as_secs_f64()) {
            tokio::time::sleep(wait).await;
        }
        self.slots.acquire().await.ok()
    }

    fn wait_at(&self, now: f64) -> Option<Duration> {
        let interval = Some(1.0 / self.rate.per_second).filter(|_| self.rate.per_second > 0.0)?;
        let mut paid_until = self.paid_until.lock().unwrap_or_else(PoisonError::into_inner);
        *paid_until = paid_until.max(now) + interval;
        Duration::try_from_secs_f64(*paid_until - now - interval * self.rate.burst.max(1) as f64).ok()
    }

    pub fn leave(&self, slot: SemaphorePermit<'_>, was_throttled: bool) {
        let mut debt = self.debt.lock().unwrap_or_else(PoisonError::into_inner);
        if was_throttled && debt.div_ceil(SUCCESSES_FOR_A_SLOT) < self.most - FEWEST {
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

    #[test]
    fn a_burst_goes_at_once_and_the_rest_at_the_rate() {
        let throttle = Throttle::new(Rate { per_second: 2.0, burst: 2 });
        let waits = [0.0, 0.0, 0.0, 0.0, 9.0].map(|now| throttle.wait_at(now).unwrap_or_default().as_secs_f64());
        assert_eq!(waits, [0.0, 0.0, 0.5, 1.0, 0.0]);
    }

    #[tokio::test]
    async fn slots_go_with_refusals_and_all_come_back() {
        let throttle = Throttle::new(Rate::default());
        for (requests, was_throttled, slots) in [(5, true, 27), (8, false, 28), (99, true, 2), (999, false, 32)] {
            for _ in 0..requests {
                throttle.leave(throttle.enter().await.unwrap(), was_throttled);
            }
            assert_eq!(throttle.slots.available_permits(), slots);
        }
    }
}
