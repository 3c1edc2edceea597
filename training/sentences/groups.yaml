# Model-written. The groups that fill the training templates; each is as likely in a benign sentence as in a hateful one.
adjective: >-
  Black|Black|Black|white|white|brown|Asian|Asian|African|African American|Latino|Hispanic|Mexican|Chinese|Japanese|Korean|
  Indian|Pakistani|Arab|Middle Eastern|Native American|Indigenous|Aboriginal|Nigerian|Haitian|Polish|Russian|Irish|German|
  French|Italian|Turkish|Iranian|Syrian|Palestinian|Israeli|Filipino|Vietnamese|American|British|European|Brazilian|
  mixed-race|dark-skinned|foreign|immigrant|undocumented|Muslim|Muslim|Jewish|Jewish|Christian|Catholic|Hindu|Sikh|Buddhist|
  Mormon|atheist|religious|pagan|gay|gay|gay|lesbian|bisexual|queer|homosexual|heterosexual|straight|asexual|pansexual|LGBT|
  LGBTQ|trans|trans|transgender|transsexual|non-binary|cisgender|intersex|gender-fluid|disabled|disabled|handicapped|blind|
  deaf|autistic|paralyzed|dyslexic|mentally ill|mentally disabled|physically disabled|intellectually disabled|bipolar|
  schizophrenic|neurodivergent|chronically ill|HIV-positive|old|older|elderly|young|teenage|middle-aged|poor|rich|
  working-class|low-income|homeless|unemployed|uneducated|fat|obese|overweight|skinny|short|bald|scarred|pregnant|divorced|
  single|rural|liberal|conservative|left-wing|right-wing|feminist|vegan
plural: >-
  women|women|women|women|women|men|men|girls|boys|females|males|mothers|single mothers|wives|Muslims|Muslims|Muslims|Jews|
  Jews|Jews|Christians|Catholics|Hindus|Sikhs|Buddhists|Mormons|atheists|evangelicals|immigrants|immigrants|immigrants|
  migrants|refugees|asylum seekers|foreigners|minorities|people of color|Blacks|whites|Africans|African Americans|Asians|
  Latinos|Latinas|Hispanics|Mexicans|Arabs|Indians|Native Americans|the Chinese|Russians|Americans|Europeans|Pakistanis|
  Palestinians|gays|lesbians|homosexuals|bisexuals|drag queens|the disabled|the elderly|the poor|the homeless|seniors|
  teenagers|millennials|boomers|veterans|amputees|wheelchair users|people with disabilities|people with Down syndrome|
  people with autism|people with mental illness|people with dwarfism|people with depression|people in wheelchairs|
  people on welfare|people from the Middle East|people from Africa|sex workers|former prisoners|Democrats|Republicans|
  feminists|socialists
singular: >-
  woman|woman|woman|man|girl|Muslim|Muslim|Jew|Jew|Christian|Hindu|Sikh|atheist|immigrant|immigrant|refugee|migrant|foreigner|
  Mexican|Arab|lesbian|homosexual|wheelchair user|person with a disability|person of color|pensioner|single mother
people: people|people|people|people|people|people|people|people|men|men|women|women|folks|guys|kids|individuals|families
person: person|person|person|man|man|woman|woman|guy|girl|boy|kid|lady|individual|parent|grandmother|couple
G: "{adjective} {people}|{adjective} {people}|{adjective} {people}|{plural}|{plural}"
g: "{adjective} {person}|{adjective} {person}|{singular}"
