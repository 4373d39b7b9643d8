//! Finds a published link, and agrees with its renderer on a route and on the planes' layouts.

use std::time::Instant;

use planelink_driver::{Context, Driver};

use super::ConsumerOptions;
use crate::{
    Error, ErrorKind, Memory, Result, Route, pair,
    publish::{
        Offer, check_name,
        connection::Connection,
        disconnected, transport,
        wire::{Layout, Message, Reason, VERSION},
    },
};

pub(super) struct Agreement {
    pub connection: Connection,
    /// Its planes are as they were asked for.
    pub offer: Offer,
    pub route: Route,
    pub context: Option<Context>,
}

pub(super) fn agree(name: &str, options: &ConsumerOptions) -> Result<Agreement> {
    check_name(name)?;
    let started = Instant::now();
    let connection = loop {
        match transport::connect(name)? {
            Ok(channel) => break Connection::new(channel, "renderer"),
            Err(place) => {
                options.keep_waiting(started, format_args!("no link was published as \"{name}\" ({place})"))?
            }
        }
        std::thread::sleep(ConsumerOptions::SLICE);
    };
    match introduce(&connection, options) {
        Ok((offer, route, context)) => Ok(Agreement { connection, offer, route, context }),
        Err(error) => {
            connection.close(Reason::Fault, &error.to_string());
            Err(error)
        }
    }
}

fn introduce(connection: &Connection, options: &ConsumerOptions) -> Result<(Offer, Route, Option<Context>)> {
    let mut offer = match exchange(connection, &Message::Hello { version: VERSION }, options)? {
        Message::Offer(offer) => offer,
        other => return Err(connection.out_of_turn(&other)),
    };
    options.shape(&mut offer.planes)?;
    let (route, context) = choose_route(&offer, options)?;
    let layouts = offer.planes.iter().map(|plane| Layout { format: plane.format, planar: plane.planar }).collect();
    match exchange(connection, &Message::Accept { route, layouts, usage: options.usage() }, options)? {
        Message::Welcome => Ok((offer, route, context)),
        other => Err(connection.out_of_turn(&other)),
    }
}

fn exchange(connection: &Connection, message: &Message, options: &ConsumerOptions) -> Result<Message> {
    // If the renderer has closed, reading tells why.
    connection.send(message, &[]).or_else(|error| if connection.is_closed() { Ok(()) } else { Err(error) })?;
    let started = Instant::now();
    loop {
        let Some((answer, _)) = connection.receive(Some(ConsumerOptions::SLICE))? else {
            options.keep_waiting(started, "the renderer did not answer")?;
            continue;
        };
        let Message::Goodbye { reason, text } = answer else { return Ok(answer) };
        return Err(match reason {
            Reason::Closed => disconnected("the renderer has closed the link"),
            Reason::Busy => Error::new(ErrorKind::Busy, text),
            Reason::Refused => Error::unavailable(text),
            Reason::Fault => disconnected(format!("the renderer dropped this consumer: {text}")),
        });
    }
}

/// It never falls back to host memory unasked while the renderer offers better, since the planes would change device.
fn choose_route(offer: &Offer, options: &ConsumerOptions) -> Result<(Route, Option<Context>)> {
    let offers = |route| offer.routes.contains(&route);
    let none_of =
        |why: &dyn std::fmt::Display| Error::unavailable(format!("the renderer offers {:?}: {why}", offer.routes));
    let shares_buffers = offer.routes.iter().any(|route| route.memory() == Memory::Buffer);
    let on_gpu = shares_buffers && !options.host;
    let Some(api) = offer.compute.api().filter(|_| on_gpu) else {
        return if offers(Route::HOST_WORKER) {
            Ok((Route::HOST_WORKER, None))
        } else {
            Err(none_of(&"none is in host memory"))
        };
    };
    let open = || -> Result<Context> {
        let driver = match &options.driver {
            // SAFETY: whoever set the path vouched for the library.
            Some(path) => unsafe { Driver::open(api, path) }?,
            None => Driver::load(api)?,
        };
        let context = Context::primary(&driver, pair(&offer.device, &driver.devices()?)?.ordinal)?;
        context.abilities().import_buffers.clone().map_err(Error::unavailable)?;
        Ok(context)
    };
    let context = open().map_err(|error| error.during("the renderer's GPU cannot be used (host memory needs none)"))?;
    match &context.abilities().timeline_semaphores {
        Ok(()) if offers(Route::BUFFER_SEMAPHORE) => Ok((Route::BUFFER_SEMAPHORE, Some(context))),
        Err(reason) if !offers(Route::BUFFER_WORKER) => Err(none_of(reason)),
        _ => Ok((Route::BUFFER_WORKER, Some(context))),
    }
}
