// It finds tables and lists by their form and not by a schema, so it shares no mistake with the
// readers.
#include <algorithm>
#include <cstring>
#include <set>
#include <vector>

#include "mutate.h"

namespace pumice::fuzz {
namespace {

// A number in the file.
struct Spot {
  std::size_t at;
  std::size_t width;
};

class Survey {
 public:
  explicit Survey(std::string_view file) : file_(file) {
    visit_table(word(0));
    for (std::size_t at = 4; (at = file.find("VK00", at + 1)) != std::string_view::npos;) {
      visit_table(at - 4 + word(at - 4));
    }
  }

  std::vector<Spot> fields;    // numbers in tables
  std::vector<Spot> elements;  // numbers in lists, such as sizes and the ids of arguments
  std::vector<Spot> frames;    // lengths, offsets, and the places of fields
  std::vector<std::size_t> strings;

  // Zero past the end.
  std::uint64_t read(Spot spot) const {
    std::uint64_t value = 0;
    if (fits(spot.at, spot.width)) std::memcpy(&value, &file_[spot.at], spot.width);
    return value;
  }
  std::size_t word(std::size_t at) const { return read({at, 4}); }

 private:
  bool fits(std::size_t at, std::size_t size) const {
    return at <= file_.size() && size <= file_.size() - at;
  }

  // False if there is no table here.
  bool visit_table(std::size_t at) {
    const std::size_t places = at - static_cast<std::int32_t>(word(at));
    const std::size_t length = read({places, 2});
    const std::size_t size = read({places + 2, 2});
    if (at % 4 != 0 || length < 4 || length > 40 || size < 4 || size > 96 || !fits(at, size) ||
        !fits(places, length)) {
      return false;
    }
    if (!seen_.insert(at).second) return true;
    std::set<std::size_t> starts{size};
    for (std::size_t entry = 4; entry + 2 <= length; entry += 2) {
      frames.push_back({places + entry, 2});
      if (const std::size_t start = read(frames.back()); start > 0) starts.insert(start);
    }
    for (auto start = starts.begin(); *start < size; ++start) {
      const std::size_t room = *std::next(start) - *start;
      const std::size_t field = at + *start;
      if (room >= 4 && field % 4 == 0 && follow(field)) continue;
      fields.push_back({field, room >= 8 && field % 8 == 0 ? 8U : room >= 4 ? 4U : 1U});
    }
    return true;
  }

  // False if the word is no offset.
  bool follow(std::size_t offset) {
    const std::size_t at = offset + word(offset);
    if (at == offset || at % 4 != 0 || !(visit_table(at) || visit_list(at))) return false;
    frames.push_back({offset, 4});
    return true;
  }

  bool visit_list(std::size_t at) {
    const std::size_t count = word(at);
    if (!fits(at, 4 + count)) return false;
    if (!seen_.insert(at).second) return true;
    frames.push_back({at, 4});
    const auto is_letter = [](char c) { return ' ' <= c && c <= '~'; };
    if (count > 2 && std::ranges::all_of(file_.substr(at + 4, count), is_letter)) {
      strings.push_back(at);
      return true;
    }
    for (std::size_t item = at + 4; item < at + 4 + 4 * count && fits(item, 4); item += 4) {
      if (word(item) == 0 || !visit_table(item + word(item))) {
        if (count <= 16) elements.push_back({item, 4});
      }
    }
    return true;
  }

  std::string_view file_;
  std::set<std::size_t> seen_;
};

}  // namespace

void mutate_flatbuffers(std::string& file, Chance& chance) {
  Survey survey(file);
  if (survey.fields.empty() || survey.elements.empty() || survey.strings.empty()) return;
  const auto write = [&](Spot spot, std::uint64_t value) {
    std::memcpy(&file[spot.at], &value, spot.width);
  };
  const std::size_t kind = chance.below(8);
  if (kind == 0) {
    // One op's name in place of another's, or text that must not reach a shader.
    const std::size_t to = chance.among(survey.strings);
    const std::size_t from = chance.among(survey.strings);
    const std::string text =
        chance.one_in(4) ? std::string(kPlanted) : file.substr(from + 4, survey.word(from));
    const std::size_t length = text.copy(&file[to + 4], survey.word(to));
    write({to, 4}, length);
  } else if (kind == 1) {
    // A size that changes everywhere at once still fits.
    const std::uint64_t old = survey.read(chance.among(survey.elements));
    const std::int64_t value = chance.integer();
    for (const Spot spot : survey.elements) {
      if (survey.read(spot) == old) write(spot, value);
    }
  } else {
    auto& spots = kind == 2 ? survey.frames : kind < 5 ? survey.fields : survey.elements;
    const Spot spot = chance.among(spots);
    const std::uint64_t near = survey.read(spot) + chance.below(5) - 2;
    write(spot, chance.one_in(3)   ? near
                : chance.one_in(3) ? survey.read(chance.among(spots))
                                   : chance.integer());
  }
}

}  // namespace pumice::fuzz
