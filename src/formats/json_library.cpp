// Boost.JSON's own code, apart so that it compiles only once.
#include <boost/json/src.hpp>
