//! The real binary, over real sockets and a real directory.

mod backups;
mod callers;
mod commands;
mod console;
mod crowds;
mod disk;
mod examples;
mod feeds;
mod forensics;
mod gateway;
mod help;
mod http;
mod limits;
mod manual;
mod metrics;
mod packages;
mod redis_server;
mod redis_sink;
mod reference;
mod repair;
mod server;
mod serving;
mod web;
mod webhooks;
mod wire;
mod zones;
