// This library is only its list of the libraries that it needs. See dlopen.cc.
