//! The program and the library, used from outside. This is one binary, since each takes long to link.

mod catalogue;
mod datasets;
mod events;
mod hooks;
mod ingest;
mod kills;
mod layout;
mod limits;
mod ordinary;
mod plugins;
mod processes;
mod sandbox;
mod scripts;
mod server;
mod support;
