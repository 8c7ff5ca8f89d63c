// take() waits for a Mutex, an RwLock and a channel, for 150 ms each.
use std::sync::{mpsc, Mutex, RwLock};
use std::{thread, time::Duration};

static BALANCE: Mutex<u32> = Mutex::new(0);
static RATES: RwLock<u32> = RwLock::new(0);

#[inline(never)]
fn take(news: &mpsc::Receiver<()>) {
    *BALANCE.lock().unwrap() += 1;
    std::hint::black_box(*RATES.read().unwrap());
    news.recv().unwrap();
}

fn main() {
    let (sender, news) = mpsc::channel();
    let holder = thread::spawn(move || {
        let (balance, rates) = (BALANCE.lock().unwrap(), RATES.write().unwrap());
        sender.send(()).unwrap();
        thread::sleep(Duration::from_millis(150));
        drop(balance);
        thread::sleep(Duration::from_millis(150));
        drop(rates);
        thread::sleep(Duration::from_millis(150));
        sender.send(()).unwrap();
    });
    news.recv().unwrap();
    take(&news);
    holder.join().unwrap();
}
