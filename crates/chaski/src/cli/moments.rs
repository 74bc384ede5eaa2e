//! The mean and the spread of some measurements.

#[derive(Default)]
pub struct Moments {
    count: f64,
    sum: f64,
    sum_of_squares: f64,
}

impl Moments {
    pub fn add(&mut self, value: f64) {
        self.count += 1.0;
        self.sum += value;
        self.sum_of_squares += value * value;
    }

    pub fn mean(&self) -> f64 {
        self.sum / self.count
    }

    /// The standard deviation of a sample.
    pub fn deviation(&self) -> f64 {
        ((self.sum_of_squares - self.sum * self.mean()).max(0.0) / (self.count - 1.0).max(1.0)).sqrt()
    }

    pub fn standard_error(&self) -> f64 {
        self.deviation() / self.count.sqrt()
    }
}

impl FromIterator<f64> for Moments {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut moments = Self::default();
        values.into_iter().for_each(|value| moments.add(value));
        moments
    }
}
