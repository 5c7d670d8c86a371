// Arithmetic on bools, in which false is less than true.

bool bit_and(bool a, bool b) { return a && b; }
bool bit_or(bool a, bool b) { return a || b; }
bool bit_xor(bool a, bool b) { return a != b; }
bool bit_not(bool x) { return !x; }

bool add(bool a, bool b) { return a || b; }
bool mul(bool a, bool b) { return a && b; }
bool maximum(bool a, bool b) { return a || b; }
bool minimum(bool a, bool b) { return a && b; }
bool math_abs(bool x) { return x; }

bool equal_to(bool a, bool b) { return a == b; }
bool less(bool a, bool b) { return !a && b; }
bool less_equal(bool a, bool b) { return !a || b; }
bool is_nan(bool x) { return false; }

bool to_bool(bool x) { return x; }
int to_int(bool x) { return int(x); }
float to_float(bool x) { return float(x); }
