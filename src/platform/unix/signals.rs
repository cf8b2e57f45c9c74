//! Tidying up before a signal ends the process.

use std::{mem, ptr, thread};

use libc::c_int;

/// Runs `clean_up` on a thread of its own when the process is told to end, then ends it by that signal.
pub fn on_termination(clean_up: fn()) {
    // SAFETY: ignoring a signal runs no code.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    // What the parent ignored stays ignored, as `nohup` expects.
    let signals = set_of([libc::SIGINT, libc::SIGTERM, libc::SIGHUP].into_iter().filter(|&signal| !is_ignored(signal)));
    mask(libc::SIG_BLOCK, &signals);
    let waiter = thread::Builder::new().name("signals".into()).spawn(move || {
        let mut signal = 0;
        // SAFETY: both pointers are to live locals.
        while unsafe { libc::sigwait(&signals, &mut signal) } != 0 {}
        clean_up();
        mask(libc::SIG_UNBLOCK, &signals);
        // SAFETY: neither call touches our memory. The first process of a container outlives the first.
        unsafe {
            libc::raise(signal);
            libc::_exit(128 + signal)
        }
    });
    if waiter.is_err() {
        mask(libc::SIG_UNBLOCK, &signals);
    }
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: `sigaction` is plain data, and without a new action the call only reads the current one.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

fn set_of(signals: impl Iterator<Item = c_int>) -> libc::sigset_t {
    // SAFETY: the set is plain data, and is initialised before anything is added.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigemptyset(&mut set);
        for signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

fn mask(how: c_int, signals: &libc::sigset_t) {
    // SAFETY: the set is initialised, and the old mask is not asked for.
    unsafe { libc::pthread_sigmask(how, signals, ptr::null_mut()) };
}
