// take() waits for a mutex and then for a shared one, each of which hold() has for 150 ms.
#include <chrono>
#include <future>
#include <mutex>
#include <shared_mutex>
#include <thread>

namespace shop {
std::mutex till;
std::shared_mutex prices;
}  // namespace shop

__attribute__((noinline)) void take() {
    { std::lock_guard guard(shop::till); }
    std::shared_lock guard(shop::prices);
}

__attribute__((noinline)) void hold(std::promise<void> &has_both) {
    std::unique_lock prices(shop::prices);
    {
        std::lock_guard till(shop::till);
        has_both.set_value();
        std::this_thread::sleep_for(std::chrono::milliseconds(150));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(150));
}

int main() {
    std::promise<void> has_both;
    std::thread holder([&] { hold(has_both); });
    has_both.get_future().wait();
    take();
    holder.join();
}
