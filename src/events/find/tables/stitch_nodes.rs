//! The text that TempestExtremes' StitchNodes writes by default.
//!
//! A line `start COUNT YEAR MONTH DAY HOUR` comes before the points of each track. A point's line has one or two grid
//! positions, its longitude and latitude, any other values, and then its year, month, day and hour.

use std::io::BufRead;

use super::fixes::{self, Fix, Tracks};
use crate::array::time::Calendar;
use crate::base::{Result, Within, bail, error};

const START: &str = "start";

/// The number of points that follow, if `words` are a line that starts a track.
fn count_in(words: &[&str]) -> Option<usize> {
    if let [START, count, _, _, _, _] = words { count.parse().ok() } else { None }
}

pub fn is_one(head: &str) -> bool {
    count_in(&head.split_whitespace().take(6).collect::<Vec<_>>()).is_some()
}

fn fix_in(words: &[&str], calendar: Calendar) -> Result<Fix> {
    let positions = words.iter().take_while(|word| word.parse::<u64>().is_ok()).count();
    let (1 | 2, [longitude, latitude, .., year, month, day, hour]) = (positions, &words[positions..]) else {
        let error = error!("expected grid positions, a longitude, a latitude, and at the end a time");
        return Err(error.help("run StitchNodes with --out_file_format csv, which names its columns"));
    };
    Ok(Fix {
        time: fixes::time_of_parts([year, month, day, hour], calendar)?,
        place: Some(fixes::place(latitude, longitude)?),
    })
}

/// Tracks are numbered from 0, as in its CSV.
pub fn read(text: impl BufRead, calendar: Calendar) -> Result<Tracks> {
    let mut tracks = Tracks::default();
    let mut key = String::new();
    let mut points_left = 0;
    for (nth, line) in text.lines().enumerate() {
        let take = || {
            let line = line?;
            let words: Vec<&str> = line.split_whitespace().collect();
            match (count_in(&words), points_left) {
                _ if words.is_empty() => {}
                (Some(count), 0) => {
                    key = tracks.0.len().to_string();
                    points_left = count;
                }
                (Some(_), _) => bail!("a track starts, and the one before lacks {points_left} of its points"),
                (None, 0) => bail!("the track has more points than its `{START}` line counts"),
                (None, _) => {
                    tracks.add(&key, fix_in(&words, calendar)?)?;
                    points_left -= 1;
                }
            }
            Ok(())
        };
        take().within(|| format!("line {}", nth + 1))?;
    }
    if points_left > 0 {
        bail!("the file ends, and its last track lacks {points_left} of its points");
    }
    Ok(tracks)
}
