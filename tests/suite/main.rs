//! The program and the library, used from outside. This is one binary, since each takes long to link.

mod catalogue;
mod datasets;
mod engine;
mod events;
mod exports;
mod gaps;
mod hooks;
mod ingest;
mod kernels;
mod kills;
mod layout;
mod limits;
mod meaning;
mod options;
mod ordinary;
mod outputs;
mod plugins;
mod processes;
mod recipes;
mod sandbox;
mod scripts;
mod server;
mod stores;
mod support;
mod sync;
