//! Decodes the files of a RAR of any version, with `rars`.

use std::{
    cell::Cell,
    io::{self, Write},
};

use rars::{Error, ExtractionDecision, ExtractionErrorAction};

use super::{fault, has_data, outlet::Outlet, volumes::Volumes};
use crate::fault::Result;

/// A file has passed its checksum when `rars` turns to the next one, or returns.
pub fn decode(volumes: &Volumes, outlet: &Outlet) -> Result<()> {
    let is_open = Cell::new(false);
    let close = |verdict| if is_open.take() { outlet.end(verdict) } else { Ok(()) };
    let open = |has_data: bool| -> rars::Result<Box<dyn Write>> {
        close(Ok(()))?;
        is_open.set(has_data);
        Ok(if has_data { Box::new(outlet.clone()) } else { Box::new(io::sink()) })
    };
    let explain = |error: &Error| match volumes.meter.unpacked(0) {
        Ok(()) => volumes.witness.explain(fault(error).settled()),
        Err(limit_or_stop) => limit_or_stop,
    };
    let decoded =
        match &volumes.archives[..] {
            // Only in a single archive can it go on behind a file that is damaged.
            [archive] => archive
                .extract_with_control_and_errors(
                    volumes.options(),
                    |member| match has_data(member) {
                        true => open(true).map(ExtractionDecision::Extract),
                        false => Ok(ExtractionDecision::Skip),
                    },
                    |_, error| {
                        Ok(close(Err(explain(error))).map(|()| ExtractionErrorAction::Continue)?)
                    },
                )
                .map(drop),
            all => rars::extract_volumes_to_with_options(all, volumes.options(), |meta| {
                open(!meta.is_directory)
            }),
        };
    decoded.map_err(|error| explain(&error))?;
    Ok(close(Ok(()))?)
}
