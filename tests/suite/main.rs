//! The program and the library, used from outside. This is one binary, since each takes long to link.

mod events;
mod hooks;
mod ingest;
mod kills;
mod plugins;
mod sandbox;
mod scripts;
mod support;
