// Seeded choices, and the values at which code tends to break.
#pragma once

#include <array>
#include <cstdint>
#include <random>
#include <string_view>

namespace pumice::fuzz {

// Mutations put this in strings, and no shader may hold it.
inline constexpr std::string_view kPlanted = "PLANTED";

class Chance {
 public:
  explicit Chance(std::uint64_t seed) : engine_(static_cast<std::uint32_t>(seed)) {}

  std::size_t below(std::size_t count) { return engine_() % count; }
  bool one_in(std::size_t count) { return below(count) == 0; }
  auto& among(auto& list) { return list[below(list.size())]; }

  // Mostly one that an op might accept.
  std::int64_t integer() {
    static constexpr std::array<std::int64_t, 9> kMiddling{7, 8, 16, 31, 32, 64, 65, 128, 1000};
    static constexpr std::array kPowers{20, 22, 30, 31, 32, 33, 39, 40, 62, 63};
    if (!one_in(3)) return static_cast<std::int64_t>(below(8)) - 2;
    if (one_in(3)) return among(kMiddling);
    const std::uint64_t edge = (std::uint64_t{1} << among(kPowers)) + below(3) - 1;
    return static_cast<std::int64_t>(one_in(5) ? -edge : edge);
  }

 private:
  std::mt19937 engine_;
};

}  // namespace pumice::fuzz
