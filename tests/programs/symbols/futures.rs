// Each future is polled three times, and faults in the pages that main gives it twice.
use std::future::Future;
use std::hint::black_box;
use std::pin::{pin, Pin};
use std::task::{Context, Poll, Waker};

extern "C" {
    fn getpagesize() -> i32;
    fn mmap(at: usize, length: usize, protection: i32, flags: i32, file: i32, offset: i64) -> *mut u8;
    fn madvise(at: *mut u8, length: usize, advice: i32) -> i32;
    static __executable_start: u8;
    static etext: u8;
}

#[inline(never)]
fn fault(pages: usize) {
    unsafe {
        let size = getpagesize() as usize;
        let memory = mmap(0, pages * size, 3, 0x22, -1, 0);
        madvise(memory, pages * size, 15);
        (0..pages).for_each(|page| memory.add(page * size).write_volatile(1));
    }
}

struct Pause(bool);

impl Future for Pause {
    type Output = ();
    fn poll(mut self: Pin<&mut Self>, _: &mut Context) -> Poll<()> {
        if std::mem::replace(&mut self.0, true) { Poll::Ready(()) } else { Poll::Pending }
    }
}

macro_rules! body {
    ($pages:expr, $mark:expr) => {
        for _ in 0..black_box(2) {
            fault($pages);
            black_box($mark);
            Pause(false).await;
        }
    };
}

#[inline(never)]
async fn plain(pages: usize) { body!(pages, 1) }

async fn small(pages: usize) { body!(pages, 2) }

#[inline(never)]
async fn awaited(pages: usize, mark: u16) { body!(pages, mark) }

struct Grid(usize);

impl Grid {
    #[inline(never)]
    async fn method<T>(&self, mark: T) { black_box(mark); body!(self.0, 4) }
}

#[inline(never)]
fn makes_closure(pages: usize) -> Box<dyn Fn()> {
    fault(1);
    Box::new(move || fault(pages))
}

#[inline(never)]
fn größe(pages: usize) { fault(pages + 1) }

#[inline(never)]
fn 計算(pages: usize) { fault(pages + 2) }

#[no_mangle]
#[inline(never)]
pub fn twin_a(pages: usize) { fault(pages * 3) }

#[no_mangle]
#[inline(never)]
pub fn twin_b(pages: usize) { fault(pages * 3) }

#[inline(never)]
fn run(mut future: Pin<&mut dyn Future<Output = ()>>) {
    while future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
        fault(1);
    }
}

#[inline(never)]
fn warm_up() {
    black_box([0u8; 32 * 1024]);
    unsafe {
        for at in (&__executable_start as *const u8 as usize..&etext as *const u8 as usize).step_by(4096) {
            (at as *const u8).read_volatile();
        }
    }
    fault(1);
}

fn main() {
    warm_up();
    run(black_box(pin!(plain(black_box(10)))));
    let boxed: Pin<Box<dyn Future<Output = ()>>> = Box::pin(small(black_box(20)));
    run(pin!(async { black_box(boxed).await }));
    run(black_box(pin!(Grid(30).method(black_box(0)))));
    run(black_box(pin!(async { awaited(black_box(40), black_box(3)).await })));
    black_box(makes_closure(black_box(50)))();
    größe(black_box(4));
    計算(black_box(5));
    twin_a(black_box(1));
    twin_b(black_box(2));
}
