typedef float (*fn)(float);
__attribute__((device,noinline)) float twice(float x){return 2*x;}
__attribute__((device,noinline)) float thrice(float x){return 3*x;}
__attribute__((device)) fn table[2]={twice,thrice};
extern "C" __attribute__((global)) void apply(fn f,float*d){d[0]=f(d[0]);}
extern "C" __attribute__((global)) void plain(float*d){d[0]=twice(d[0]);}
