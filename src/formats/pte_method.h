// Reads one method of a .pte: its values, and its chain of kernel calls and delegates.
#pragma once

#include "formats/pte_data.h"
#include "formats/pte_draft.h"

namespace pumice::formats::pte {

// Adds to `storages` those of its weights.
Method read_method(const flat::Table& plan, Data& data, flat::Budget& budget, Storages& storages);

}  // namespace pumice::formats::pte
