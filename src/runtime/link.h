// A program's instructions, with their operators looked up and their arguments in schema order.
#pragma once

#include <functional>
#include <vector>

#include "ops/registry.h"
#include "runtime/arithmetic.h"
#include "runtime/program.h"

namespace pumice::runtime {

struct Statement {
  std::string name;
  // One of these two.
  const ops::Operator* op = nullptr;
  HostFunction host = nullptr;
  bool is_in_place = false;
  std::vector<Term> arguments{};
  std::vector<Ref> results{};
  std::vector<Ref> written{};  // the arguments that its schema or its in-place form writes
};

// A statement with no arguments yet. It has neither `op` nor `host` if the op is lacking.
Statement resolve(const std::string& name);

// Of a statement that has an `op`, and no more arguments than its schema.
std::vector<Ref> written_arguments(const Statement& statement);

// Throws Fault::Unsupported with every op that is lacking, or else the first other fault.
std::vector<Statement> link(const Program& program);

void for_each_ref(const Term& term, const std::function<void(Ref)>& visit);

}  // namespace pumice::runtime
