//! Maps the id of an aggregate to its actor. The first message starts the actor, and the registry
//! stops idle actors to bound memory.
//!
//! An actix actor drops its queued messages when it stops. The registry therefore counts each
//! actor's unfinished messages, and stops only an actor that has none. For the same reason, two
//! actors never handle messages for one id at the same time.

use std::{
    cell::{Cell, RefCell},
    hash::Hash,
    mem,
    rc::Rc,
    time::Duration,
};

use actix::{
    Actor, ActorFutureExt, AsyncContext, Context, Handler, Message, Recipient, WrapFuture,
};
use hashlink::LinkedHashMap;

use crate::protocol::stats::LookupStats;

/// The message type of one kind of actor.
pub trait ActorMessage: Message<Result = ()> + Send + 'static {
    /// Identifies the actor's aggregate.
    type Id: Clone + Eq + Hash;
}

/// The actors that handle messages of type `M`.
pub struct ActorRegistry<M: ActorMessage> {
    /// Least recently used first.
    actors: RefCell<LinkedHashMap<M::Id, ActiveActor<M>>>,
    /// More actors than this are active only while the extra ones have unfinished messages.
    capacity: usize,
    /// `None` before [`ActorRegistry::set_factory`] and after [`ActorRegistry::close`].
    start_actor: RefCell<Option<Box<ActorFactory<M>>>>,
    /// The uptime at the last [`ActorRegistry::deactivate_idle`]. It saves a clock read per message.
    coarse_uptime: Cell<Duration>,
    lookups: Cell<LookupStats>,
}

type ActorFactory<M> = dyn Fn(Activation<M>) -> Recipient<M>;

struct ActiveActor<M: ActorMessage> {
    /// The only address of the actor. Dropping it stops the actor.
    address: Recipient<M>,
    unfinished_count: Rc<Cell<usize>>,
    last_use_uptime: Duration,
}

/// An actor's link to its registry.
pub struct Activation<M: ActorMessage> {
    pub id: M::Id,
    /// Where the actor found its aggregate for the next message.
    pub lookup_source: LookupSource,
    registry: Rc<ActorRegistry<M>>,
    unfinished_count: Rc<Cell<usize>>,
}

#[derive(Clone, Copy, Default)]
pub enum LookupSource {
    #[default]
    Memory,
    Archive,
    NotFound,
}

/// An actor that an [`ActorRegistry`] starts and stops.
pub trait VirtualActor: Actor<Context = Context<Self>> {
    type Message: ActorMessage;

    fn get_activation(&mut self) -> &mut Activation<Self::Message>;

    /// Handles `message`. To wait for something, it calls [`VirtualActor::lock_until`].
    fn handle_message(&mut self, message: Self::Message, context: &mut Context<Self>);

    /// Returns whether the actor expects more messages. If not, it stops once its mailbox is empty.
    fn should_stay_active(&self) -> bool;

    /// The body of the actor's [`Handler::handle`].
    fn receive_message(&mut self, message: Self::Message, context: &mut Context<Self>) {
        self.get_activation().record_lookup();
        self.handle_message(message, context);
        if !context.waiting() {
            self.finish_message();
        }
    }

    /// Locks the mailbox until `future` completes. `resume` then finishes the current message.
    fn lock_until<F: Future + 'static>(
        &mut self,
        context: &mut Context<Self>,
        future: F,
        resume: impl FnOnce(&mut Self, F::Output) + 'static,
    ) {
        context.wait(future.into_actor(self).map(|output, actor, _| {
            resume(actor, output);
            actor.finish_message();
        }));
    }

    /// Marks the current message as finished. Only the two methods above call it.
    fn finish_message(&mut self) {
        let should_stay_active = self.should_stay_active();
        let Activation { id, registry, unfinished_count, .. } = self.get_activation();
        unfinished_count.update(|count| count - 1);
        let mut actors = registry.actors.borrow_mut();
        if unfinished_count.get() == 0 && (!should_stay_active || actors.len() > registry.capacity)
        {
            actors.remove(id);
        }
    }
}

impl<M: ActorMessage> ActorRegistry<M> {
    pub fn new(capacity: usize) -> Rc<Self> {
        Rc::new(ActorRegistry {
            actors: RefCell::default(),
            capacity,
            start_actor: RefCell::default(),
            coarse_uptime: Cell::default(),
            lookups: Cell::default(),
        })
    }

    /// Sets the function that creates an actor. It is not a parameter of [`ActorRegistry::new`],
    /// because actors hold each other's registries.
    pub fn set_factory<A>(&self, create_actor: impl Fn(Activation<M>) -> A + 'static)
    where
        A: Actor<Context = Context<A>> + Handler<M>,
    {
        let start_actor = move |activation| create_actor(activation).start().recipient();
        self.start_actor.replace(Some(Box::new(start_actor)));
    }

    /// Queues `message` for the actor with `id`, and starts that actor if necessary.
    ///
    /// Messages arrive in the order sent. A mailbox has no bound: the listeners and the dispatcher
    /// bound the number of requests. After [`ActorRegistry::close`], `message` is dropped.
    pub fn send(self: &Rc<Self>, id: &M::Id, message: M) {
        let mut actors = self.actors.borrow_mut();
        let actor = match actors.to_back(id) {
            Some(actor) => Some(actor),
            None => self.insert_actor(&mut actors, id),
        };
        if let Some(actor) = actor {
            actor.unfinished_count.update(|count| count + 1);
            actor.last_use_uptime = self.coarse_uptime.get();
            actor.address.do_send(message);
        }
    }

    /// Starts the actor of the new aggregate with `id`, unless it is already active.
    pub fn activate(self: &Rc<Self>, id: &M::Id) {
        let mut actors = self.actors.borrow_mut();
        if !actors.contains_key(id) {
            self.insert_actor(&mut actors, id);
        }
    }

    /// Starts an actor for `id`. If the registry is full, it first stops the least recently used
    /// actor, provided that one is idle.
    fn insert_actor<'a>(
        self: &Rc<Self>,
        actors: &'a mut LinkedHashMap<M::Id, ActiveActor<M>>,
        id: &M::Id,
    ) -> Option<&'a mut ActiveActor<M>> {
        if actors.len() >= self.capacity && actors.front().is_some_and(|(_, actor)| actor.is_idle())
        {
            actors.pop_front();
        }
        let unfinished_count = Rc::new(Cell::new(0));
        let address = self.start_actor.borrow().as_ref()?(Activation {
            id: id.clone(),
            lookup_source: LookupSource::Memory,
            registry: self.clone(),
            unfinished_count: unfinished_count.clone(),
        });
        let last_use_uptime = self.coarse_uptime.get();
        let actor = ActiveActor { address, unfinished_count, last_use_uptime };
        Some(actors.entry(id.clone()).or_insert(actor))
    }

    /// Returns whether `id` has an actor. Its aggregate must stay in memory while it has.
    pub fn is_active(&self, id: &M::Id) -> bool {
        self.actors.borrow().contains_key(id)
    }

    /// Stops the actors that, at `uptime`, have had no message for `idle_timeout`.
    pub fn deactivate_idle(&self, uptime: Duration, idle_timeout: Duration) {
        self.coarse_uptime.set(uptime);
        let mut actors = self.actors.borrow_mut();
        while let Some((_, actor)) = actors.front()
            && actor.is_idle()
            && actor.last_use_uptime + idle_timeout <= uptime
        {
            actors.pop_front();
        }
    }

    /// Returns where messages have found their aggregates. `in_memory` is the number in memory now.
    pub fn build_lookup_stats(&self, in_memory: usize) -> LookupStats {
        LookupStats { in_memory, ..self.lookups.get() }
    }

    /// Stops every actor, and starts no more.
    pub fn close(&self) {
        self.start_actor.take();
        self.actors.take();
    }
}

impl<M: ActorMessage> ActiveActor<M> {
    fn is_idle(&self) -> bool {
        self.unfinished_count.get() == 0
    }
}

impl<M: ActorMessage> Activation<M> {
    /// Returns whether the registry has an actor for `id`. In [`Actor::stopped`], that is a successor
    /// of this actor, which needs the aggregate.
    pub fn is_id_active(&self) -> bool {
        self.registry.is_active(&self.id)
    }

    fn record_lookup(&mut self) {
        let mut lookups = self.registry.lookups.get();
        match mem::take(&mut self.lookup_source) {
            LookupSource::Memory => lookups.memory += 1,
            LookupSource::Archive => lookups.archive += 1,
            LookupSource::NotFound => lookups.nowhere += 1,
        }
        self.registry.lookups.set(lookups);
    }
}
